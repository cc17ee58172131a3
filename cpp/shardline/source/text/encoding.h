#pragma once

// From bytes to text, and what can be told about an encoding that nobody named.

#include <iconv.h>

#include <string>
#include <string_view>

namespace shardline::source {

// Converts a stream from one encoding to another.
class Transcoder {
 public:
  // Throws kUsage if iconv does not know them.
  Transcoder(const std::string& from, const std::string& to);
  ~Transcoder();
  Transcoder(const Transcoder&) = delete;
  Transcoder& operator=(const Transcoder&) = delete;

  // Appends to `out` as far as `bytes` convert, and says whether all did. A character may continue
  // in the next call.
  bool Convert(std::string_view bytes, std::string& out);

  bool InMidCharacter() const { return !pending_.empty(); }

 private:
  iconv_t handle_;
  std::string pending_;
};

// UTF-16 or UTF-32, if a file starts with its byte order mark. Otherwise empty.
std::string EncodingByMark(std::string_view start);

// UTF-16 without a mark, which the zero half of each ASCII character gives away. Otherwise empty.
std::string GuessWideEncoding(std::string_view start);

// Western words have an accent here and there; other scripts are runs of high bytes.
bool LooksWestern(std::string_view line);

// Whether a file starts as valid UTF-8, which `encoding` turns into other text.
bool OverrulesUtf8(const std::string& encoding, std::string_view start);

}  // namespace shardline::source
