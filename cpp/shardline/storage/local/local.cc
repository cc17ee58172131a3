#include "shardline/storage/local/local.h"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>

#include "shardline/base/text/text.h"
#include "shardline/base/threads/thread_name.h"
#include "shardline/base/threads/thread_pool.h"
#include "shardline/storage/local/delete.h"
#include "shardline/storage/local/folder.h"
#include "shardline/storage/local/listing.h"
#include "shardline/storage/local/posix.h"
#include "shardline/storage/local/writer.h"
#include "shardline/storage/retry.h"

namespace shardline::storage {
namespace {

// Enough to hide a network disk's latency.
constexpr int kReaderThreads = 16;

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
      throw Error(ErrorKind::kChanged, "{} changed while it was in use", Printable(request.path));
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

class LocalStorage final : public Storage {
 public:
  std::unique_ptr<Listing> List(const ListRequest& request) override {
    return ListLocal(request, &folders_);
  }

  std::optional<ObjectInfo> Stat(const std::string& path) override {
    return Retry({}, [&] { return StatFile(path); });
  }

  std::future<std::string> Read(const ReadRequest& request) override {
    return readers_.Submit([request] {
      NameThisThread("shardline-read");
      return Retry({}, [&] { return ReadFile(request); });
    });
  }

  std::unique_ptr<Writer> Create(const std::string& path) override {
    return CreateLocal(*this, path);
  }

  std::unique_ptr<Writer> Replace(const std::string& path,
                                  const std::optional<std::string>& version) override {
    return ReplaceLocal(*this, path, version);
  }

  void Delete(const std::string& path) override {
    Retry({}, [&] {
      if (unlink(path.c_str()) != 0) ThrowUnlessMissing(errno, "delete", path);
    });
  }

  void DeleteVersion(const std::string& path, const std::string& version) override {
    Retry({}, [&] { DeleteLocalVersion(*this, path, version); });
  }

 private:
  FolderCache folders_;
  ThreadPool readers_{kReaderThreads};
};

}  // namespace

std::unique_ptr<Storage> OpenLocal() { return std::make_unique<LocalStorage>(); }

}  // namespace shardline::storage
