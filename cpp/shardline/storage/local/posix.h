#pragma once

// What the local back end's files share.

#include <sys/stat.h>
#include <unistd.h>

#include <string>
#include <string_view>
#include <utility>

#include "shardline/base/error.h"
#include "shardline/storage/storage.h"

namespace shardline::storage {

class FileDescriptor {
 public:
  explicit FileDescriptor(int fd = -1) : fd_(fd) {}
  FileDescriptor(FileDescriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  FileDescriptor& operator=(FileDescriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~FileDescriptor() {
    if (fd_ >= 0) close(fd_);
  }

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_;
};

// "cannot VERB PATH: cause", of the kind that the errno value `code` calls for.
Error PosixError(int code, std::string_view verb, std::string_view path);

// Throws that error, unless `code` only says that nothing is there.
void ThrowUnlessMissing(int code, std::string_view verb, std::string_view path);

ObjectInfo InfoFromStat(std::string path, const struct stat& status);

}  // namespace shardline::storage
