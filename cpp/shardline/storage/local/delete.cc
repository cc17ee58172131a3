#include "shardline/storage/local/delete.h"

#include <fcntl.h>
#include <sys/file.h>

#include <cerrno>
#include <chrono>
#include <thread>

#include "shardline/base/text/text.h"
#include "shardline/storage/local/posix.h"

namespace shardline::storage {
namespace {

bool HasVersion(Storage& storage, const std::string& path, const std::string& version) {
  struct stat status = {};
  if (lstat(path.c_str(), &status) != 0) {
    ThrowUnlessMissing(errno, "delete", path);
    return false;
  }
  return storage.Stat(path).value_or(ObjectInfo()).version == version;
}

}  // namespace

// Those who would delete a file lock it, so between one's look and its unlink no other can free the
// name for a successor. A file system without locks gets only the look.
void DeleteLocalVersion(Storage& storage, const std::string& path, const std::string& version) {
  constexpr auto kPause = std::chrono::milliseconds(10);
  constexpr int kMostPauses = 3000;
  // NFS locks only what is open for writing.
  FileDescriptor file(open(path.c_str(), O_RDWR | O_CLOEXEC | O_NONBLOCK));
  if (!file) file = FileDescriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  for (int pauses = 0; pauses < kMostPauses; ++pauses) {
    const bool held = flock(file.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    if (!HasVersion(storage, path, version)) return;
    if (!held) return storage.Delete(path);
    std::this_thread::sleep_for(kPause);
  }
  throw Error(ErrorKind::kIo,
              "cannot delete {}: another process keeps it locked. Continue or end that process, "
              "and run the same command again",
              Printable(path));
}

}  // namespace shardline::storage
