#pragma once

// From bytes to text. No encoding is ever guessed.

#include <iconv.h>

#include <string>
#include <string_view>

namespace shardline::source {

// Takes Python's names for an encoding too.
std::string IconvName(const std::string& encoding);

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

  // Appends the last letter, if it was held back in case an accent followed.
  void Finish(std::string& out);

  bool InMidCharacter() const { return !pending_.empty(); }

 private:
  iconv_t handle_;
  std::string pending_;
};

// What the byte order mark at the start of a file says. Empty if there is none.
std::string EncodingByMark(std::string_view start);

}  // namespace shardline::source
