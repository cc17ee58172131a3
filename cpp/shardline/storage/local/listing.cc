#include "shardline/storage/local/listing.h"

#include <dirent.h>
#include <fcntl.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <ctime>
#include <string_view>
#include <utility>

#include "shardline/storage/local/posix.h"
#include "shardline/storage/paths/path.h"

namespace shardline::storage {
namespace {

bool IsFolder(DIR* folder, const dirent& entry) {
  if (entry.d_type != DT_LNK && entry.d_type != DT_UNKNOWN) return entry.d_type == DT_DIR;
  struct stat status = {};
  return fstatat(dirfd(folder), entry.d_name, &status, 0) == 0 && S_ISDIR(status.st_mode);
}

// Whether a link has led back to a folder named earlier in the path. Judging by the path alone
// gives the same answer wherever a listing starts.
bool LoopsBack(const std::string& folder) {
  struct stat self = {};
  if (stat(folder.c_str(), &self) != 0) return false;
  for (std::size_t end = folder.find('/'); end + 1 < folder.size();
       end = folder.find('/', end + 1)) {
    struct stat above = {};
    if (stat(folder.substr(0, end + 1).c_str(), &above) == 0 && above.st_dev == self.st_dev &&
        above.st_ino == self.st_ino) {
      return true;
    }
  }
  return false;
}

class LocalListing final : public Listing {
 public:
  LocalListing(ListRequest request, FolderCache& cache)
      : request_(std::move(request)), cache_(cache) {}

  std::optional<ListPage> Next() override {
    if (!std::exchange(started_, true)) {
      const std::string top(FolderOf(request_.prefix));
      if (const int code = Enter(top)) ThrowUnlessMissing(code, "list", top);
    }
    if (open_.empty()) return std::nullopt;

    ListPage page;
    while (!open_.empty() &&
           page.objects.size() + page.folders.size() + page.oddities.size() < request_.page_size) {
      Folder& folder = open_.back();
      std::optional<std::string> next = NextIn(folder);
      if (!next) {
        open_.pop_back();
      } else if (next->ends_with('/')) {
        VisitFolder(*std::move(next), page);
      } else {
        VisitFile(*std::move(next), page);
      }
    }
    return page;
  }

 private:
  struct Folder {
    std::string path;
    std::shared_ptr<const FolderNames> names;
    std::vector<const char*>::const_iterator next;
  };

  bool InRange(const std::string& path) const {
    return path >= request_.start && (request_.end.empty() || path < request_.end);
  }

  // The names that are wanted lie together, so the first that is not ends the folder.
  std::optional<std::string> NextIn(Folder& folder) const {
    if (folder.next == folder.names->all().end()) return std::nullopt;
    std::string path = folder.path + *folder.next++;
    const bool wanted = path.starts_with(request_.prefix) && (InRange(path) || HoldsStart(path));
    return wanted ? std::optional(std::move(path)) : std::nullopt;
  }

  bool HoldsStart(const std::string& path) const {
    return path.ends_with('/') && request_.start.starts_with(path);
  }

  // Returns 0, or the errno value of the failure.
  int Enter(const std::string& path) {
    Folder folder{.path = path};
    const int code =
        HoldsStart(path) ? cache_.Read(path, folder.names) : FolderNames::Read(path, folder.names);
    if (code != 0) return code;
    folder.next = std::ranges::partition_point(folder.names->all(), [&](const char* name) {
      const std::string whole = path + name;
      return whole < request_.prefix || (whole < request_.start && !HoldsStart(whole));
    });
    open_.push_back(std::move(folder));
    return 0;
  }

  void VisitFolder(std::string path, ListPage& page) {
    if (LoopsBack(path)) return Report(std::move(path), IrregularFile::Kind::kLinkLoop, page);
    if (!request_.recursive) return page.folders.push_back(std::move(path));
    const int code = Enter(path);
    if (code == EACCES) return Report(std::move(path), IrregularFile::Kind::kUnreadable, page);
    if (code != 0) ThrowUnlessMissing(code, "list", path);
  }

  void VisitFile(std::string path, ListPage& page) const {
    struct stat status = {};
    if (stat(path.c_str(), &status) != 0) {
      if (errno == EACCES) return Report(std::move(path), IrregularFile::Kind::kUnreadable, page);
      if (errno == ELOOP) return Report(std::move(path), IrregularFile::Kind::kLinkLoop, page);
      ThrowUnlessMissing(errno, "list", path);
      // Otherwise it was deleted as we listed.
      if (lstat(path.c_str(), &status) == 0) {
        Report(std::move(path), IrregularFile::Kind::kBrokenLink, page);
      }
    } else if (S_ISREG(status.st_mode)) {
      page.objects.push_back(InfoFromStat(std::move(path), status));
    } else {
      Report(std::move(path), IrregularFile::Kind::kSpecialFile, page);
    }
  }

  void Report(std::string path, IrregularFile::Kind kind, ListPage& page) const {
    if (InRange(path)) page.oddities.push_back({std::move(path), kind});
  }

  const ListRequest request_;
  FolderCache& cache_;
  bool started_ = false;
  std::vector<Folder> open_;
};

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
  if (!is_settled || names->all().size() < kFewestNames) return 0;
  if (kept_.size() == kMostFolders) kept_.erase(std::ranges::min_element(kept_, {}, &Kept::used));
  kept_.push_back({path, version, std::chrono::steady_clock::now(), names});
  return 0;
}

std::unique_ptr<Listing> ListLocal(const ListRequest& request, FolderCache& cache) {
  return std::make_unique<LocalListing>(request, cache);
}

}  // namespace shardline::storage
