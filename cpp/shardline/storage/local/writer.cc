#include "shardline/storage/local/writer.h"

#include <fcntl.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <ctime>
#include <random>

#include "shardline/base/hash.h"
#include "shardline/base/text/text.h"
#include "shardline/storage/local/local.h"
#include "shardline/storage/local/posix.h"
#include "shardline/storage/objects.h"
#include "shardline/storage/paths/path.h"

namespace shardline::storage {
namespace {

// libstdc++ 12's create_directories can crash when two threads make the same folder.
void MakeFolders(const std::string& folder) {
  if (folder.empty() || access(folder.c_str(), F_OK) == 0) return;
  MakeFolders(std::string(FolderOf(std::string_view(folder).substr(0, folder.size() - 1))));
  if (mkdir(folder.c_str(), 0777) != 0 && errno != EEXIST) {
    throw PosixError(errno, "make the folder", folder);
  }
}

class LocalWriter final : public Writer {
 public:
  LocalWriter(Storage& storage, std::string path)
      : storage_(storage), path_(std::move(path)), folder_(std::string(FolderOf(path_)) + ".") {
    MakeFolders(std::string(FolderOf(path_)));
    constexpr mode_t kMode = 0666;
    file_ = FileDescriptor(open(folder_.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, kMode));
    if (file_ && access(ProcPath().c_str(), F_OK) == 0) return;
    std::random_device entropy;
    scratch_ =
        fmt::format("{}{}{:08x}{:08x}", FolderOf(path_), kScratchPrefix, entropy(), entropy());
    file_ = FileDescriptor(open(scratch_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, kMode));
    if (!file_) throw PosixError(errno, "write", path_);
  }

  ~LocalWriter() override {
    if (!scratch_.empty()) unlink(scratch_.c_str());
  }

  void Append(std::string_view bytes) override {
    constexpr std::size_t kBufferBytes = 256 << 10;
    crc32c_ = Crc32c(bytes, crc32c_);
    if (buffer_.size() + bytes.size() > kBufferBytes) Flush();
    if (bytes.size() > kBufferBytes) return Write(bytes);
    buffer_ += bytes;
  }

  ObjectInfo Publish() override {
    Flush();
    // The kernel's own stamp lasts milliseconds, so twins could share a version.
    std::array<timespec, 2> times = {{{.tv_nsec = UTIME_OMIT}}};
    clock_gettime(CLOCK_REALTIME, &times[1]);
    futimens(file_.get(), times.data());
    if (fdatasync(file_.get()) != 0) throw PosixError(errno, "write", path_);
    const int code = Link();
    if (code == 0) {
      // Best effort, as some file systems cannot sync a folder.
      const FileDescriptor folder(open(folder_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
      if (folder) fsync(folder.get());
    }
    std::optional<ObjectInfo> object = storage_.Stat(path_);
    if (!object) throw PosixError(code == 0 ? ENOENT : code, "write", path_);
    if (code != 0 && (object->size != written_ || ChecksumOf(storage_, *object) != crc32c_)) {
      throw Error(ErrorKind::kAlreadyExists, "{} already exists, with other content",
                  Printable(path_));
    }
    object->crc32c = crc32c_;
    return *object;
  }

 private:
  std::string ProcPath() const { return fmt::format("/proc/self/fd/{}", file_.get()); }

  void Flush() {
    Write(buffer_);
    buffer_.clear();
  }

  void Write(std::string_view bytes) {
    while (!bytes.empty()) {
      const ssize_t count = write(file_.get(), bytes.data(), bytes.size());
      if (count < 0 && errno == EINTR) continue;
      if (count < 0) throw PosixError(errno, "write", path_);
      written_ += count;
      bytes.remove_prefix(count);
    }
    // Let the disk work while we do, so that little is left for the sync in Publish.
    constexpr std::uint64_t kWriteBehindBytes = 2 << 20;
    if (written_ - sent_to_disk_ >= kWriteBehindBytes) {
      sync_file_range(file_.get(), static_cast<off_t>(sent_to_disk_), 0, SYNC_FILE_RANGE_WRITE);
      sent_to_disk_ = written_;
    }
  }

  // Returns 0, or the errno value of the failure.
  int Link() const {
    const std::string from = scratch_.empty() ? ProcPath() : scratch_;
    const char* to = path_.c_str();
    if (linkat(AT_FDCWD, from.c_str(), AT_FDCWD, to, AT_SYMLINK_FOLLOW) == 0) return 0;
    if (errno == EEXIST || scratch_.empty()) return errno;
    // No hard links here. The last resort can lose a race, which a commit's checks catch.
    if (renameat2(AT_FDCWD, from.c_str(), AT_FDCWD, to, RENAME_NOREPLACE) == 0) return 0;
    if (errno == EEXIST || access(to, F_OK) == 0) return EEXIST;
    return std::rename(from.c_str(), to) == 0 ? 0 : errno;
  }

  Storage& storage_;
  const std::string path_;
  const std::string folder_;
  std::string scratch_;
  FileDescriptor file_;
  std::string buffer_;
  std::uint64_t written_ = 0;
  std::uint64_t sent_to_disk_ = 0;
  std::uint32_t crc32c_ = 0;
};

}  // namespace

std::unique_ptr<Writer> CreateLocal(Storage& storage, const std::string& path) {
  return std::make_unique<LocalWriter>(storage, path);
}

}  // namespace shardline::storage
