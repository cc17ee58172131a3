#include "shardline/storage/local/folder.h"

#include <dirent.h>
#include <fcntl.h>

#include <cerrno>
#include <cstring>
#include <ctime>
#include <string_view>
#include <utility>

#include "shardline/storage/local/posix.h"

namespace shardline::storage {
namespace {

bool IsFolder(DIR* folder, const dirent& entry) {
  if (entry.d_type != DT_LNK && entry.d_type != DT_UNKNOWN) return entry.d_type == DT_DIR;
  struct stat status = {};
  return fstatat(dirfd(folder), entry.d_name, &status, 0) == 0 && S_ISDIR(status.st_mode);
}

}  // namespace

int FolderNames::Read(const std::string& path, std::shared_ptr<const FolderNames>& names) {
  const std::unique_ptr<DIR, int (*)(DIR*)> handle(opendir(path.empty() ? "." : path.c_str()),
                                                   closedir);
  if (!handle) return errno;
  auto folder = std::make_shared<FolderNames>();
  while (true) {
    errno = 0;
    const dirent* entry = readdir(handle.get());  // NOLINT(concurrency-mt-unsafe): own stream.
    if (entry == nullptr && errno != 0) return errno;
    if (entry == nullptr) break;
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") folder->Add(entry->d_name, IsFolder(handle.get(), *entry));
  }
  std::ranges::sort(folder->names_, [](auto* a, auto* b) { return std::strcmp(a, b) < 0; });
  names = std::move(folder);
  return 0;
}

void FolderNames::Add(const char* name, bool is_folder) {
  constexpr std::size_t kChunkBytes = 16 << 10;
  if (chunks_.empty() || chunks_.back().size() + std::strlen(name) + 2 > kChunkBytes) {
    chunks_.emplace_back().reserve(kChunkBytes);
  }
  std::string& chunk = chunks_.back();
  names_.push_back(chunk.data() + chunk.size());
  chunk.append(name).append(is_folder ? "/" : "").push_back('\0');
}

int FolderCache::Read(const std::string& path, std::shared_ptr<const FolderNames>& names) {
  constexpr std::size_t kFewestNames = 1000;
  constexpr std::size_t kMostFolders = 4;
  // A folder's time moves in ticks, so a change may hide behind another in the same tick.
  constexpr std::time_t kLongestTickSeconds = 2;
  // On some mounts it does not move at all, so names last only while a listing keeps using them.
  constexpr std::chrono::seconds kLongestIdle(60);

  const std::scoped_lock lock(mutex_);  // Whoever waits here mostly wants the same folder.
  struct stat status = {};
  if (stat(path.c_str(), &status) != 0) return errno;
  const std::string version = fmt::format("{} {}", status.st_ino, InfoFromStat({}, status).version);
  const auto now = std::chrono::steady_clock::now();
  std::erase_if(kept_, [&](const Kept& kept) {
    return now - kept.used > kLongestIdle || (kept.path == path && kept.version != version);
  });
  if (const auto kept = std::ranges::find(kept_, path, &Kept::path); kept != kept_.end()) {
    kept->used = now;
    names = kept->names;
    return 0;
  }

  const bool is_settled = std::time(nullptr) - status.st_mtime > kLongestTickSeconds;
  if (const int code = FolderNames::Read(path, names)) return code;
  if (!is_settled || names->size() < kFewestNames) return 0;
  if (kept_.size() == kMostFolders) kept_.erase(std::ranges::min_element(kept_, {}, &Kept::used));
  kept_.push_back({path, version, std::chrono::steady_clock::now(), names});
  return 0;
}

}  // namespace shardline::storage
