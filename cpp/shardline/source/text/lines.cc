#include "shardline/source/text/lines.h"

#include <algorithm>
#include <array>
#include <unordered_map>
#include <utility>

#include "shardline/base/text/text.h"

namespace shardline::source {
namespace {

using std::string_view_literals::operator""sv;

constexpr std::string_view kByteOrderMark = "\uFEFF";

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
    : path_(file.path), encoding_(std::move(encoding)), blocks_(storage, file) {}

Error LineReader::Problem(std::uint64_t line, std::string_view cause) const {
  return {ErrorKind::kData, "{}, line {}: {}", Printable(path_), line, Printable(cause)};
}

Error LineReader::RowTooLong(std::uint64_t line) const {
  return Problem(line,
                 "the row is over the limit of 1 MB; look for a quote that is never closed, or "
                 "check that this is a label file with one image to a line");
}

Error LineReader::NotInEncoding(std::uint64_t line) const {
  if (decoder_) {
    return Problem(line,
                   fmt::format("this is not {} text. Name its encoding with --encoding or, if "
                               "that flag is for another file, save this one as UTF-8 with a "
                               "byte order mark (Excel's \"CSV UTF-8\")",
                               encoding_));
  }
  return Problem(line, fmt::format("this is not {} text; save the file as UTF-8, or name its "
                                   "encoding with --encoding, such as cp1252, cp1251 or shift_jis",
                                   encoding_));
}

bool LineReader::Refill() {
  const std::string block = blocks_.Next();
  bytes_read_ += block.size();
  if (!std::exchange(started_, true)) {
    if (std::string marked = EncodingByMark(block); !marked.empty()) encoding_ = std::move(marked);
    if (encoding_.empty()) encoding_ = "UTF-8";
    if (encoding_ != "UTF-8") decoder_.emplace(encoding_, "UTF-8");
  }
  text_.erase(0, std::exchange(position_, 0));
  if (!decoder_) {
    text_ += block;
  } else if (!decoder_->Convert(block, text_) || (block.empty() && decoder_->InMidCharacter())) {
    throw NotInEncoding(line_ + 1 + std::ranges::count(text_, '\n'));
  } else if (block.empty()) {
    decoder_->Finish(text_);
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
    std::string_view line = rest.substr(0, length);
    if (line.find('\0') != std::string_view::npos || !IsUtf8(line)) throw NotInEncoding(line_);
    // Files joined end to end repeat their mark.
    if (line.starts_with(kByteOrderMark)) line.remove_prefix(kByteOrderMark.size());
    return line;
  }
}

storage::ObjectInfo RequireFile(storage::Storage& storage, const std::string& path,
                                std::string_view what) {
  if (std::optional<storage::ObjectInfo> file = storage.Stat(path)) return *std::move(file);
  throw Error(ErrorKind::kNotFound, "{} {} does not exist; check the path", what, Printable(path));
}

std::vector<std::string> ReadClassList(storage::Storage& storage, const std::string& path,
                                       const std::string& encoding) {
  LineReader lines(storage, RequireFile(storage, path, "the class list"), encoding);
  std::vector<std::string> classes;
  std::unordered_map<std::string, std::uint64_t> first_lines;
  while (const std::optional<std::string_view> line = lines.Next()) {
    const std::string name = ComposeAccents(TrimBlank(*line));
    if (name.empty()) continue;
    const auto [first, is_new] = first_lines.emplace(name, lines.line());
    if (!is_new) {
      throw lines.Problem(lines.line(), fmt::format("'{}' is on line {} too; list each class once",
                                                    name, first->second));
    }
    classes.push_back(name);
  }
  if (classes.empty()) {
    throw Error(ErrorKind::kData, "the class list {} is empty; give one class name to a line",
                Printable(path));
  }
  return classes;
}

}  // namespace shardline::source
