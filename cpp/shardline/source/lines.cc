#include "shardline/source/lines.h"

#include <iconv.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <utility>

#include "shardline/base/text.h"

namespace shardline::source {
namespace {

using std::string_view_literals::operator""sv;

constexpr std::string_view kByteOrderMark = "\uFEFF";

// Empty for text of single bytes, which UTF-8 is.
std::string WideEncodingOf(std::string_view start) {
  if (start.starts_with("\xff\xfe\0\0"sv)) return "UTF-32LE";
  if (start.starts_with("\0\0\xfe\xff"sv)) return "UTF-32BE";
  if (start.starts_with("\xff\xfe")) return "UTF-16LE";
  if (start.starts_with("\xfe\xff")) return "UTF-16BE";
  // Without a mark, the zero half of each ASCII character gives it away.
  start = start.substr(0, 256);
  std::array<std::size_t, 2> zeros = {};
  for (std::size_t i = 0; i < start.size(); ++i) zeros[i % 2] += start[i] == '\0' ? 1 : 0;
  if (zeros[1] > start.size() / 4 && zeros[0] < zeros[1] / 4) return "UTF-16LE";
  if (zeros[0] > start.size() / 4 && zeros[1] < zeros[0] / 4) return "UTF-16BE";
  return "";
}

// Western words have an accent here and there; other scripts are runs of high bytes.
bool LooksWestern(std::string_view line) {
  int run = 0;
  return std::ranges::none_of(line, [&](unsigned char c) {
    run = c < 0x80 ? 0 : run + 1;
    return run > 3;
  });
}

}  // namespace

std::string_view TrimBlank(std::string_view text) {
  constexpr std::array kWide = {"\u00A0"sv, "\u200B"sv, "\u202F"sv, "\u3000"sv, kByteOrderMark};
  for (std::size_t before = 0; before != text.size();) {
    before = text.size();
    while (!text.empty() && static_cast<unsigned char>(text.front()) <= ' ') text.remove_prefix(1);
    while (!text.empty() && static_cast<unsigned char>(text.back()) <= ' ') text.remove_suffix(1);
    if (text.empty() || ((text.front() | text.back()) & 0x80) == 0) break;
    for (const std::string_view blank : kWide) {
      if (text.starts_with(blank)) text.remove_prefix(blank.size());
      if (text.ends_with(blank)) text.remove_suffix(blank.size());
    }
  }
  return text;
}

// Converts a stream to UTF-8.
class LineReader::Decoder {
 public:
  explicit Decoder(const std::string& encoding) : handle_(iconv_open("UTF-8", encoding.c_str())) {
    if (reinterpret_cast<std::intptr_t>(handle_) == -1) {
      throw Error(ErrorKind::kUsage, "--encoding {} is unknown; `iconv --list` has the names",
                  Printable(encoding));
    }
  }
  ~Decoder() { iconv_close(handle_); }
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;

  // Appends to `out` as far as `bytes` are valid. A character may continue in the next call.
  bool Decode(std::string_view bytes, std::string& out) {
    pending_ += bytes;
    char* in = pending_.data();
    std::size_t in_left = pending_.size();
    int failure = E2BIG;
    while (failure == E2BIG) {
      std::size_t room = in_left + 16;
      out.resize(out.size() + room);
      char* next = out.data() + out.size() - room;
      failure = iconv(handle_, &in, &in_left, &next, &room) == std::size_t(-1) ? errno : 0;
      out.resize(out.size() - room);
    }
    pending_.erase(0, pending_.size() - in_left);
    return failure != EILSEQ;
  }

  bool InMidCharacter() const { return !pending_.empty(); }

 private:
  iconv_t handle_;
  std::string pending_;
};

LineReader::LineReader(storage::Storage& storage, const storage::ObjectInfo& file,
                       std::string encoding)
    : path_(file.path), encoding_(std::move(encoding)), blocks_(storage, file) {
  // Python's names for what iconv calls otherwise.
  const std::string name = AsciiLower(encoding_);
  if (name == "utf-8-sig" || name == "utf_8") encoding_ = "UTF-8";
  if (name == "latin-1" || name == "latin_1") encoding_ = "LATIN1";
  if (name == "mac_roman" || name == "macroman") encoding_ = "MACINTOSH";
}

LineReader::~LineReader() = default;

Error LineReader::Problem(std::uint64_t line, std::string_view cause) const {
  return {ErrorKind::kData, "{}, line {}: {}", Printable(path_), line, Printable(cause)};
}

Error LineReader::RowTooLong(std::uint64_t line) const {
  return Problem(line,
                 "the row is over the limit of 1 MB; look for a quote that is never closed, or "
                 "check that this is a label file with one image to a line");
}

bool LineReader::Refill() {
  const std::string block = blocks_.Next();
  if (!std::exchange(started_, true)) {
    // A mark outranks the flag, which may be meant for another of the label files.
    const std::string wide = WideEncodingOf(block);
    if (!wide.empty() || block.starts_with(kByteOrderMark)) encoding_ = wide;
    if (!encoding_.empty()) decoder_ = std::make_unique<Decoder>(encoding_);
  }
  text_.erase(0, std::exchange(position_, 0));
  if (!decoder_) {
    text_ += block;
  } else if (!decoder_->Decode(block, text_) || (block.empty() && decoder_->InMidCharacter())) {
    throw Problem(line_ + 1 + std::ranges::count(text_, '\n'),
                  fmt::format("this is not {} text; name its encoding with --encoding", encoding_));
  }
  return !block.empty();
}

const std::deque<std::string>& LineReader::Head() {
  constexpr std::size_t kHeadLines = 200;
  if (started_) return head_;
  for (std::size_t bytes = 0; head_.size() < kHeadLines && bytes < kLongestRow;) {
    const std::optional<std::string_view> line = Read();
    if (!line) break;
    bytes += head_.emplace_back(*line).size();
  }
  line_ = 0;
  return head_;
}

std::optional<std::string_view> LineReader::Next() {
  if (head_.empty()) return Read();
  current_ = std::move(head_.front());
  head_.pop_front();
  ++line_;
  return current_;
}

std::optional<std::string_view> LineReader::Read() {
  for (bool more = true;; more = Refill()) {
    if (position_ < text_.size() && std::exchange(after_return_, false)) {
      position_ += text_[position_] == '\n' ? 1 : 0;
    }
    const std::string_view rest = std::string_view(text_).substr(position_);
    const std::size_t length =
        std::ranges::find_if(rest, [](char c) { return c == '\n' || c == '\r'; }) - rest.begin();
    if (length > kLongestRow) throw RowTooLong(line_ + 1);
    if (length == rest.size() && more) continue;
    if (rest.empty()) return std::nullopt;
    after_return_ = length < rest.size() && rest[length] == '\r';
    position_ += std::min(length + 1, rest.size());
    ++line_;
    return Clean(rest.substr(0, length));
  }
}

std::string_view LineReader::Clean(std::string_view line) {
  if (line.starts_with(kByteOrderMark)) line.remove_prefix(kByteOrderMark.size());
  if (line.find('\0') != std::string_view::npos) {
    throw Problem(line_, "this is not text; save the labels as CSV or JSON Lines");
  }
  if (std::ranges::all_of(line, [](unsigned char c) { return c < 0x80; }) || IsUtf8(line)) {
    return line;
  }
  if (!western_) western_ = std::make_unique<Decoder>("WINDOWS-1252");
  current_.clear();
  if (!LooksWestern(line) || !western_->Decode(line, current_)) {
    throw Problem(line_,
                  "this is neither UTF-8 nor Western European text; name its encoding, as in "
                  "--encoding shift_jis or --encoding cp1251");
  }
  return current_;
}

}  // namespace shardline::source
