#include "shardline/storage/local/listing.h"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "shardline/storage/local/folder.h"
#include "shardline/storage/local/posix.h"
#include "shardline/storage/paths/path.h"

namespace shardline::storage {
namespace {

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
  LocalListing(ListRequest request, FolderCache* cache)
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
        continue;
      }
      std::string& path = *next;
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
    std::shared_ptr<const FolderNames> names;
    std::size_t next = 0;
  };

  bool InRange(const std::string& path) const {
    return path >= request_.start && (request_.end.empty() || path < request_.end);
  }

  // The names that are wanted lie together, so the first that is not ends the folder.
  std::optional<std::string> NextIn(Folder& folder) const {
    if (folder.next == folder.names->size()) return std::nullopt;
    std::string path = folder.path + (*folder.names)[folder.next++];
    const bool wanted = path.starts_with(request_.prefix) && (InRange(path) || HoldsStart(path));
    return wanted ? std::optional(std::move(path)) : std::nullopt;
  }

  bool HoldsStart(const std::string& path) const {
    return path.ends_with('/') && request_.start.starts_with(path);
  }

  // Returns 0, or the errno value of the failure.
  int Enter(const std::string& path) {
    Folder folder{.path = path};
    const int code = cache_ != nullptr && HoldsStart(path) ? cache_->Read(path, folder.names)
                                                           : FolderNames::Read(path, folder.names);
    if (code != 0) return code;
    folder.next = folder.names->CountWhile([&](const char* name) {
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
  FolderCache* const cache_;
  bool started_ = false;
  std::vector<Folder> open_;
};

}  // namespace

std::unique_ptr<Listing> ListLocal(const ListRequest& request, FolderCache* cache) {
  return std::make_unique<LocalListing>(request, cache);
}

}  // namespace shardline::storage
