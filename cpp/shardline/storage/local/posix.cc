#include "shardline/storage/local/posix.h"

#include <cerrno>

#include "shardline/base/text/text.h"

namespace shardline::storage {
namespace {

ErrorKind KindOfErrno(int code) {
  switch (code) {
    case ENOENT:
    case ENOTDIR:
    case EISDIR:
    case ELOOP:
    case ENAMETOOLONG:
      return ErrorKind::kNotFound;
    case EACCES:
    case EPERM:
    case EROFS:
      return ErrorKind::kPermission;
    case EIO:
    case EINTR:
    case EAGAIN:
    case EBUSY:
    case ESTALE:
    case ETIMEDOUT:
    case ENOTCONN:
    case ENOMEM:
    case EMFILE:
    case ENFILE:
      return ErrorKind::kTransient;
    default:
      return ErrorKind::kIo;
  }
}

}  // namespace

Error PosixError(int code, std::string_view verb, std::string_view path) {
  const bool full = code == ENOSPC || code == EDQUOT;
  return {KindOfErrno(code),
          "cannot {} {}: {}{}",
          verb,
          Printable(path),
          ErrnoText(code),
          full ? ". Free some space and run the same command again" : ""};
}

void ThrowUnlessMissing(int code, std::string_view verb, std::string_view path) {
  if (KindOfErrno(code) != ErrorKind::kNotFound) throw PosixError(code, verb, path);
}

ObjectInfo InfoFromStat(std::string path, const struct stat& status) {
  return {.path = std::move(path),
          .size = static_cast<std::uint64_t>(status.st_size),
          .version = fmt::format("{}.{:09}-{}", status.st_mtim.tv_sec, status.st_mtim.tv_nsec,
                                 status.st_size)};
}

}  // namespace shardline::storage
