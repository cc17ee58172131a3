#pragma once

#include <memory>
#include <string>
#include <string_view>

struct z_stream_s;  // NOLINT(readability-identifier-naming): zlib's.

namespace shardline::storage {

// Decompresses gzip or zlib members, one after another, from input that comes in parts.
class Inflater {
 public:
  Inflater();
  ~Inflater();

  // Takes from the front of `input`, and returns some output, which may be none and lasts until
  // the next call. Throws kData, with the cause alone, for damage or if it needs more input.
  std::string_view Inflate(std::string_view& input);

  // Whether the last call reached the end of a member. The next call starts another.
  bool member_ended() const { return member_ended_; }

 private:
  const std::unique_ptr<z_stream_s> stream_;
  std::string output_;
  bool member_ended_ = false;
};

}  // namespace shardline::storage
