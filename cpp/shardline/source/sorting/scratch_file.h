#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "shardline/storage/local/posix.h"

namespace shardline::source {

// A nameless file in TMPDIR, for what would not fit in memory. It is made by the first Append.
class ScratchFile {
 public:
  // A failure says "cannot `purpose`", and asks for a folder "with room for `need`".
  ScratchFile(const char* purpose, const char* need) : purpose_(purpose), need_(need) {}

  // Returns where the bytes start.
  std::uint64_t Append(std::string_view bytes);
  std::string Read(std::uint64_t offset, std::size_t length) const;

  std::uint64_t size() const { return size_; }

  // By which this process can open it.
  std::string Path() const;

  // Gives its room back.
  void Clear();

 private:
  Error Failure(int code) const;

  template <typename Transfer, typename Byte>
  void TransferAll(Transfer transfer, Byte* bytes, std::size_t length, std::uint64_t offset) const;

  const char* purpose_;
  const char* need_;
  storage::FileDescriptor file_;
  std::uint64_t size_ = 0;
};

}  // namespace shardline::source
