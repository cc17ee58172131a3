#include "shardline/storage/local/local.h"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <string>
#include <thread>

#include "shardline/base/text/text.h"
#include "shardline/base/threads/thread_name.h"
#include "shardline/base/threads/thread_pool.h"
#include "shardline/storage/local/listing.h"
#include "shardline/storage/local/posix.h"
#include "shardline/storage/local/writer.h"
#include "shardline/storage/objects.h"
#include "shardline/storage/retry.h"

namespace shardline::storage {
namespace {

// Enough to hide a network disk's latency.
constexpr int kReaderThreads = 16;
constexpr int kMostQuickReads = 32;

std::string ReadFile(const ReadRequest& request) {
  // O_NONBLOCK, so that a named pipe cannot hang us.
  const FileDescriptor file(open(request.path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status = {};
  if (!file || fstat(file.get(), &status) != 0) throw PosixError(errno, "read", request.path);
  if (!S_ISREG(status.st_mode)) {
    throw Error(ErrorKind::kNotFound, "cannot read {}: it is not a file", Printable(request.path));
  }

  const std::uint64_t size = status.st_size;
  const std::uint64_t rest = size - std::min(size, request.offset);
  std::string bytes = request.memory ? std::move(*request.memory) : std::string();
  bytes.resize(std::min(rest, request.length.value_or(rest)));
  std::size_t filled = 0;
  while (filled < bytes.size()) {
    const ssize_t count = pread(file.get(), &bytes[filled], bytes.size() - filled,
                                static_cast<off_t>(request.offset + filled));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) throw PosixError(errno, "read", request.path);
    if (count == 0) break;
    filled += count;
  }
  bytes.resize(filled);

  // Checked after reading, to catch a write that overlapped it too.
  if (!request.version.empty()) {
    if (fstat(file.get(), &status) != 0) throw PosixError(errno, "read", request.path);
    if (InfoFromStat({}, status).version != request.version) {
      throw ChangedError(request.path);
    }
  }
  return bytes;
}

std::optional<ObjectInfo> StatFile(const std::string& path) {
  struct stat status = {};
  if (stat(path.c_str(), &status) != 0) {
    ThrowUnlessMissing(errno, "read", path);
    return std::nullopt;
  }
  if (!S_ISREG(status.st_mode)) return std::nullopt;
  return InfoFromStat(path, status);
}

// An `IrregularFile` has the empty version.
bool HasVersion(Storage& storage, const std::string& path, const std::string& version) {
  struct stat status = {};
  if (lstat(path.c_str(), &status) != 0) {
    ThrowUnlessMissing(errno, "delete", path);
    return false;
  }
  return storage.Stat(path).value_or(ObjectInfo()).version == version;
}

// Those who would delete a file lock it, so between one's look and its unlink no other can free the
// name for a successor. A file system without locks gets only the look.
void DeleteIfVersion(Storage& storage, const std::string& path, const std::string& version) {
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

class LocalStorage final : public Storage {
 public:
  std::unique_ptr<Listing> List(const ListRequest& request) override {
    return ListLocal(request, folders_);
  }

  std::optional<ObjectInfo> Stat(const std::string& path) override {
    return Retry({}, [&] { return StatFile(path); });
  }

  std::future<std::string> Read(const ReadRequest& request) override {
    // Handing a cached file from one thread to another costs more than reading it.
    if (request.may_be_deferred && quick_reads_ > kMostQuickReads / 2) {
      return std::async(std::launch::deferred, [this, request] { return TimedRead(request); });
    }
    return readers_.Submit([this, request] {
      NameThisThread("shardline-read");
      return TimedRead(request);
    });
  }

  std::unique_ptr<Writer> Create(const std::string& path) override {
    return WriteLocal(*this, path, /*replaces=*/false);
  }

  std::unique_ptr<Writer> Replace(const std::string& path,
                                  const std::optional<std::string>& version) override {
    return WriteLocal(*this, path, /*replaces=*/true, version);
  }

  void Copy(const std::string& from, const std::string& to) override {
    if (!LinkLocal(from, to)) Storage::Copy(from, to);
  }

  void Delete(const std::string& path) override {
    Retry({}, [&] {
      if (unlink(path.c_str()) != 0) ThrowUnlessMissing(errno, "delete", path);
    });
  }

  void DeleteVersion(const std::string& path, const std::string& version) override {
    Retry({}, [&] { DeleteIfVersion(*this, path, version); });
  }

 private:
  std::string TimedRead(const ReadRequest& request) {
    constexpr int kCostOfASlowOne = 4;
    const auto start = std::chrono::steady_clock::now();
    std::string bytes = Retry({}, [&] { return ReadFile(request); });
    const bool is_quick =
        std::chrono::steady_clock::now() - start < std::chrono::nanoseconds(60'000 + bytes.size());
    quick_reads_ = std::clamp(quick_reads_ + (is_quick ? 1 : -kCostOfASlowOne), 0, kMostQuickReads);
    return bytes;
  }

  std::atomic<int> quick_reads_ = 0;  // Lately. A lost update does no harm.
  FolderCache folders_;
  ThreadPool readers_{kReaderThreads};
};

}  // namespace

std::unique_ptr<Storage> OpenLocal() { return std::make_unique<LocalStorage>(); }

}  // namespace shardline::storage
