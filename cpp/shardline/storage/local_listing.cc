#include "shardline/storage/local_listing.h"

#include <dirent.h>
#include <fcntl.h>

#include <algorithm>
#include <cerrno>
#include <functional>
#include <utility>

#include "shardline/storage/path.h"
#include "shardline/storage/posix.h"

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
  explicit LocalListing(ListRequest request) : request_(std::move(request)) {}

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
      if (folder.names.empty()) {
        open_.pop_back();
        continue;
      }
      std::string path = folder.path + folder.names.back();
      folder.names.pop_back();
      if (path.ends_with('/')) {
        VisitFolder(std::move(path), page);
      } else {
        VisitFile(std::move(path), page);
      }
    }
    return page;
  }

 private:
  struct Folder {
    std::string path;
    std::vector<std::string> names;  // Still to visit, last first. Subfolders end in a slash.
  };

  bool InRange(const std::string& path) const {
    return path >= request_.start && (request_.end.empty() || path < request_.end);
  }

  bool Wanted(const std::string& path) const {
    const bool holds_start = path.ends_with('/') && request_.start.starts_with(path);
    return path.starts_with(request_.prefix) && (InRange(path) || holds_start);
  }

  // Returns 0, or the errno value of the failure.
  int Enter(const std::string& path) {
    const std::unique_ptr<DIR, int (*)(DIR*)> handle(opendir(path.empty() ? "." : path.c_str()),
                                                     closedir);
    if (!handle) return errno;
    Folder folder{.path = path};
    while (true) {
      errno = 0;
      const dirent* entry = readdir(handle.get());  // NOLINT(concurrency-mt-unsafe): own stream.
      if (entry == nullptr && errno != 0) return errno;
      if (entry == nullptr) break;
      std::string name = entry->d_name;
      if (name == "." || name == "..") continue;
      if (IsFolder(handle.get(), *entry)) name += '/';
      if (Wanted(path + name)) folder.names.push_back(std::move(name));
    }
    std::ranges::sort(folder.names, std::greater());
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
  bool started_ = false;
  std::vector<Folder> open_;
};

}  // namespace

std::unique_ptr<Listing> ListLocal(const ListRequest& request) {
  return std::make_unique<LocalListing>(request);
}

}  // namespace shardline::storage
