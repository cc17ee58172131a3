#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "shardline/base/error.h"
#include "shardline/source/text/encoding.h"
#include "shardline/storage/objects.h"

namespace shardline::source {

inline constexpr std::size_t kLongestRow = 1'000'000;

// Without the spaces, of any kind, and the invisible marks at either end.
std::string_view TrimBlank(std::string_view text);

// Streams a text file as lines of UTF-8, whatever its line ends. The file is in the encoding that
// its byte order mark says, else in `encoding`, else in UTF-8.
class LineReader {
 public:
  LineReader(storage::Storage& storage, const storage::ObjectInfo& file, std::string encoding);

  // Valid until the next call; nothing at the end.
  std::optional<std::string_view> Next();

  // The first lines, which `Next` will still return. Call it before `Next`.
  const std::deque<std::string>& Head();

  const std::string& path() const { return path_; }
  std::uint64_t line() const { return line_; }  // Of the last one returned, from 1.
  std::uint64_t bytes_read() const { return bytes_read_; }
  // An error in the data, naming the file and the line.
  Error Problem(std::uint64_t line, std::string_view cause) const;
  Error RowTooLong(std::uint64_t line) const;

 private:
  Error NotInEncoding(std::uint64_t line) const;
  std::optional<std::string_view> Read();
  bool Refill();

  const std::string path_;
  std::string encoding_;
  storage::BlockReader blocks_;
  std::optional<Transcoder> decoder_;  // None for UTF-8.
  bool started_ = false;
  bool after_return_ = false;
  std::string text_;
  std::size_t position_ = 0;
  std::deque<std::string> head_;
  std::string current_;  // A line that is not in `text_`.
  std::uint64_t line_ = 0;
  std::uint64_t bytes_read_ = 0;
};

// The file that an option names. Throws kNotFound, calling it `what`.
storage::ObjectInfo RequireFile(storage::Storage& storage, const std::string& path,
                                std::string_view what);

// The class names in a --classes file, composed, in the order given.
std::vector<std::string> ReadClassList(storage::Storage& storage, const std::string& path,
                                       const std::string& encoding = "");

}  // namespace shardline::source
