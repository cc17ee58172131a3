#include "shardline/source/text/lines.h"

#include <algorithm>
#include <array>
#include <utility>

#include "shardline/base/text/text.h"
#include "shardline/source/text/encoding.h"
#include "shardline/storage/paths/path.h"

namespace shardline::source {
namespace {

using std::string_view_literals::operator""sv;

constexpr std::string_view kByteOrderMark = "\uFEFF";

bool IsAsciiByte(unsigned char c) { return c < 0x80; }

// The cell that holds the line's first character outside ASCII, or its first cell.
std::string TellingCell(std::string_view line) {
  constexpr std::size_t kMostBytes = 80;
  std::size_t first = std::ranges::find_if_not(line, IsAsciiByte) - line.begin();
  if (first == line.size()) first = 0;
  constexpr std::string_view kBounds = ",;|\t\"";
  const std::size_t start = std::max(line.substr(0, first).find_last_of(kBounds) + 1,
                                     first - std::min(first, kMostBytes / 2));
  std::size_t end =
      std::min({line.find_first_of(kBounds, first + 1), start + kMostBytes, line.size()});
  while (end < line.size() && (line[end] & 0xc0) == 0x80) ++end;
  return std::string(TrimBlank(line.substr(start, end - start)));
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

LineReader::LineReader(storage::Storage& storage, const storage::ObjectInfo& file,
                       std::string encoding)
    : path_(file.path),
      is_named_(!encoding.empty()),
      encoding_(std::move(encoding)),
      blocks_(storage, file) {}

LineReader::~LineReader() = default;

Error LineReader::Problem(std::uint64_t line, std::string_view cause) const {
  return {ErrorKind::kData, "{}, line {}: {}", Printable(path_), line, Printable(cause)};
}

Error LineReader::RowTooLong(std::uint64_t line) const {
  return Problem(line,
                 "the row is over the limit of 1 MB; look for a quote that is never closed, or "
                 "check that this is a label file with one image to a line");
}

Error LineReader::NotInEncoding(std::uint64_t line) const {
  return Problem(
      line, fmt::format("this is not {} text; {}name its encoding with --encoding", encoding_,
                        is_named_ ? "save the label, class and exclusion files alike, and " : ""));
}

void LineReader::NoteEncoding(std::vector<std::string>& notes) const {
  if (doubt_.empty()) return;
  notes.push_back(fmt::format("warning: {} {}, which gives '{}'. If that is wrong, {}",
                              Printable(storage::NameOf(path_)), doubt_, Printable(sample_),
                              guessed_
                                  ? "name its encoding with --encoding"
                                  : "save the label, class and exclusion files in one encoding"));
}

void LineReader::ChooseEncoding(std::string_view start) {
  if (is_named_) {
    decoder_ = std::make_unique<Transcoder>(encoding_, "UTF-8");
    if (OverrulesUtf8(encoding_, start)) {
      doubt_ = fmt::format("looks like UTF-8, but was read as --encoding {}", Printable(encoding_));
    }
    return;
  }
  encoding_ = EncodingByMark(start);
  if (encoding_.empty()) {
    encoding_ = GuessWideEncoding(start);
    if (!encoding_.empty()) Guess(encoding_);
  }
  if (!encoding_.empty()) decoder_ = std::make_unique<Transcoder>(encoding_, "UTF-8");
}

void LineReader::Guess(std::string_view encoding) {
  guessed_ = true;
  doubt_ = fmt::format("is not UTF-8 and was read as {}", encoding);
  sample_.clear();
}

bool LineReader::Refill() {
  const std::string block = blocks_.Next();
  bytes_read_ += block.size();
  if (!std::exchange(started_, true)) ChooseEncoding(block);
  text_.erase(0, std::exchange(position_, 0));
  if (!decoder_) {
    text_ += block;
  } else if (!decoder_->Convert(block, text_) || (block.empty() && decoder_->InMidCharacter())) {
    throw NotInEncoding(line_ + 1 + std::ranges::count(text_, '\n'));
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
    if (is_named_) throw NotInEncoding(line_);
    throw Problem(line_, "this is not text; save the labels as CSV or JSON Lines");
  }
  const bool is_ascii = std::ranges::all_of(line, IsAsciiByte);
  if (!is_ascii && !IsUtf8(line)) line = ReadAsWestern(line);
  // What the decoder made of a name outside ASCII shows best whether it was the right one.
  const bool is_telling = !is_ascii && decoder_ && std::ranges::all_of(sample_, IsAsciiByte);
  if (!doubt_.empty() && (sample_.empty() || is_telling)) sample_ = TellingCell(line);
  return line;
}

std::string_view LineReader::ReadAsWestern(std::string_view line) {
  constexpr const char* kWestern = "Windows-1252";
  if (!western_) {
    western_ = std::make_unique<Transcoder>(kWestern, "UTF-8");
    Guess(kWestern);
  }
  current_.clear();
  if (LooksWestern(line) && western_->Convert(line, current_)) return current_;
  throw Problem(line_,
                "this is neither UTF-8 nor Western European text; name its encoding, as in "
                "--encoding shift_jis or --encoding cp1251");
}

}  // namespace shardline::source
