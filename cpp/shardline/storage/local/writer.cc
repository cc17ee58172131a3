#include "shardline/storage/local/writer.h"

#include <fcntl.h>

#include <array>
#include <cerrno>
#include <climits>
#include <csignal>
#include <cstdio>
#include <ctime>
#include <filesystem>
#include <random>

#include "shardline/base/hash.h"
#include "shardline/base/text/text.h"
#include "shardline/storage/local/listing.h"
#include "shardline/storage/local/local.h"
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

// The process id follows it.
std::string ScratchPrefixOfThisMachine() {
  std::array<char, HOST_NAME_MAX + 1> host = {};
  gethostname(host.data(), HOST_NAME_MAX);
  return fmt::format("{}{:08x}-", kScratchPrefix, Crc32c(host.data()));
}

class LocalWriter final : public Writer {
 public:
  LocalWriter(Storage& storage, std::string path, bool replaces, std::optional<std::string> version)
      : storage_(storage),
        path_(std::move(path)),
        replaces_(replaces),
        version_(std::move(version)) {}

  void Append(std::string_view bytes) override {
    constexpr std::size_t kBufferBytes = 256 << 10;
    constexpr std::size_t kMostCopiedBytes = 32 << 10;
    crc32c_ = Crc32c(bytes, crc32c_);
    if (buffer_.size() + bytes.size() > kBufferBytes || bytes.size() > kMostCopiedBytes) Flush();
    if (bytes.size() > kMostCopiedBytes) return Write(bytes);
    buffer_ += bytes;
  }

  ObjectInfo Publish() override {
    Flush();
    RequireVersion(storage_, path_, version_);
    if (replaces_) draft_.Replace();
    const int code = replaces_ ? 0 : draft_.Link();
    std::optional<ObjectInfo> object = storage_.Stat(path_);
    if (!object) throw PosixError(code == 0 ? ENOENT : code, "write", path_);
    if (code != 0 && (object->size != written_ || ChecksumOf(storage_, *object) != crc32c_)) {
      throw AlreadyExistsError(path_);
    }
    object->crc32c = crc32c_;
    return *object;
  }

 private:
  void Flush() {
    Write(buffer_);
    buffer_.clear();
  }

  void Write(std::string_view bytes) {
    while (!bytes.empty()) {
      const ssize_t count = write(draft_.descriptor(), bytes.data(), bytes.size());
      if (count < 0 && errno == EINTR) continue;
      if (count < 0) throw PosixError(errno, "write", path_);
      written_ += count;
      bytes.remove_prefix(count);
    }
    // Let the disk work while we do, so that little is left for the sync in Publish.
    constexpr std::uint64_t kWriteBehindBytes = 2 << 20;
    if (written_ - sent_to_disk_ >= kWriteBehindBytes) {
      sync_file_range(draft_.descriptor(), static_cast<off_t>(sent_to_disk_), 0,
                      SYNC_FILE_RANGE_WRITE);
      sent_to_disk_ = written_;
    }
  }

  Storage& storage_;
  const std::string path_;
  const bool replaces_;
  const std::optional<std::string> version_;
  Draft draft_{path_};
  std::string buffer_;
  std::uint64_t written_ = 0;
  std::uint64_t sent_to_disk_ = 0;
  std::uint32_t crc32c_ = 0;
};

}  // namespace

Draft::Draft(std::string path)
    : path_(std::move(path)), folder_(std::string(FolderOf(path_)) + ".") {
  MakeFolders(std::string(FolderOf(path_)));
  constexpr mode_t kMode = 0666;
  file_ = FileDescriptor(open(folder_.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, kMode));
  if (file_ && access(Address().c_str(), F_OK) == 0) return;
  scratch_ = ScratchBeside(path_);
  file_ = FileDescriptor(open(scratch_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, kMode));
  if (!file_) throw PosixError(errno, "write", path_);
}

Draft::~Draft() {
  if (!scratch_.empty()) unlink(scratch_.c_str());
}

std::string Draft::Address() const {
  return scratch_.empty() ? fmt::format("/proc/self/fd/{}", file_.get()) : scratch_;
}

int Draft::Link() {
  SyncContent();
  const std::string from = Address();
  const char* to = path_.c_str();
  if (linkat(AT_FDCWD, from.c_str(), AT_FDCWD, to, AT_SYMLINK_FOLLOW) != 0) {
    if (errno == EEXIST || scratch_.empty()) return errno;
    // No hard links here. The last resort can lose a race, which a commit's checks catch.
    if (renameat2(AT_FDCWD, from.c_str(), AT_FDCWD, to, RENAME_NOREPLACE) != 0) {
      if (errno == EEXIST || access(to, F_OK) == 0) return EEXIST;
      if (std::rename(from.c_str(), to) != 0) return errno;
    }
  }
  SyncName();
  return 0;
}

void Draft::Replace() {
  SweepScratchBeside(path_);
  SyncContent();
  if (scratch_.empty()) {  // Only a file with a name can be renamed.
    const std::string from = Address();
    scratch_ = ScratchBeside(path_);
    if (linkat(AT_FDCWD, from.c_str(), AT_FDCWD, scratch_.c_str(), AT_SYMLINK_FOLLOW) != 0) {
      throw PosixError(errno, "write", path_);
    }
  }
  if (std::rename(scratch_.c_str(), path_.c_str()) != 0) throw PosixError(errno, "write", path_);
  SyncName();
}

void Draft::SyncContent() const {
  // The kernel's own stamp lasts milliseconds, so twins could share a version.
  std::array<timespec, 2> times = {{{.tv_nsec = UTIME_OMIT}}};
  clock_gettime(CLOCK_REALTIME, &times[1]);
  futimens(file_.get(), times.data());
  if (fdatasync(file_.get()) != 0) throw PosixError(errno, "write", path_);
}

// Best effort, as some file systems cannot sync a folder.
void Draft::SyncName() const {
  const FileDescriptor folder(open(folder_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (folder) fsync(folder.get());
}

std::string ScratchBeside(const std::string& path) {
  std::random_device entropy;
  return fmt::format("{}{}{}-{:08x}{:08x}", FolderOf(path), ScratchPrefixOfThisMachine(), getpid(),
                     entropy(), entropy());
}

void SweepScratchBeside(const std::string& path) {
  const std::string folder(FolderOf(path));
  const std::string prefix = ScratchPrefixOfThisMachine();
  std::shared_ptr<const FolderNames> names;
  if (FolderNames::Read(folder, names) != 0) return;
  for (const std::string_view name : names->all()) {
    if (!name.starts_with(prefix)) continue;
    const auto owner = ParseUnsigned(SplitText(name.substr(prefix.size()), '-').front());
    if (!owner || kill(static_cast<pid_t>(*owner), 0) == 0 || errno != ESRCH) continue;
    std::error_code ignored;
    std::filesystem::remove_all(folder + std::string(name), ignored);
  }
}

bool LinkLocal(const std::string& from, const std::string& to) {
  MakeFolders(std::string(FolderOf(to)));
  const auto link_as = [&](const std::string& name) {
    return linkat(AT_FDCWD, from.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) == 0;
  };
  if (link_as(to)) return true;
  const std::string scratch = ScratchBeside(to);
  if (!link_as(scratch)) return false;
  const bool is_there = rename(scratch.c_str(), to.c_str()) == 0;
  unlink(scratch.c_str());  // It stays if both were one file already.
  return is_there;
}

void ReplaceLocalFolder(const std::string& scratch, const std::string& folder) {
  std::string old = scratch;
  if (renameat2(AT_FDCWD, scratch.c_str(), AT_FDCWD, folder.c_str(), RENAME_EXCHANGE) != 0) {
    old = ScratchBeside(folder);
    if (rename(folder.c_str(), old.c_str()) != 0) ThrowUnlessMissing(errno, "replace", folder);
    if (rename(scratch.c_str(), folder.c_str()) != 0) ThrowUnlessMissing(errno, "write", folder);
  }
  std::error_code ignored;  // The next sweep has another try.
  std::filesystem::remove_all(old, ignored);
}

std::unique_ptr<Writer> WriteLocal(Storage& storage, const std::string& path, bool replaces,
                                   const std::optional<std::string>& version) {
  return std::make_unique<LocalWriter>(storage, path, replaces, version);
}

}  // namespace shardline::storage
