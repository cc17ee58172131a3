#include "shardline/source/archives/view.h"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <iterator>
#include <utility>

#include "shardline/base/error.h"
#include "shardline/base/text/text.h"
#include "shardline/base/threads/cores.h"
#include "shardline/base/threads/thread_pool.h"
#include "shardline/source/archives/webdataset.h"
#include "shardline/source/listing/reading_stage.h"
#include "shardline/source/text/names.h"
#include "shardline/source/text/pattern.h"
#include "shardline/storage/paths/glob.h"
#include "shardline/storage/paths/path.h"

namespace shardline::source {
namespace {

using ViewFile = ArchiveView::File;

const std::string& NameInArchive(const ViewFile& file) { return file.member.name; }

Error NotUtf8(const storage::ObjectInfo& zip, const std::string& name) {
  return Error(ErrorKind::kData,
               "{} has names that are not UTF-8, such as {}. Give --encoding that of the machine "
               "which made it, such as cp850 (Western Europe), cp866 (Russia), gbk (China), cp932 "
               "(Japan) or cp949 (Korea)",
               Printable(zip.path), Printable(name))
      .With({Giving("as_read", "true",
                    "garbled names; only for going on with a dataset that already has them")});
}

std::vector<ViewFile> ReadIndex(storage::Storage& storage, const storage::ObjectInfo& archive,
                                const ArchiveReading& reading, std::atomic<std::uint64_t>& count,
                                ReadingStage& stage) {
  constexpr std::uint64_t kMostMembers = 10'000'000;
  constexpr std::uint64_t kStartBytes = 256;
  std::vector<ViewFile> files;
  // Names that are all UTF-8 stay so, as --encoding may be meant for a label file.
  std::optional<ArchiveReader> reader(std::in_place, storage, archive,
                                      ArchiveReading{.as_read = reading.as_read});
  bool decodes = false;
  std::uint64_t reached = 0;
  const auto reach = [&](std::uint64_t position) {
    if (position > reached) stage.Advance(position - std::exchange(reached, position));
  };
  while (std::optional<Member> member = reader->Next()) {
    reach(reader->Position());
    if (reader->is_zip() && !IsUtf8(member->name)) {
      if (!reading.encoding.empty() && !std::exchange(decodes, true)) {
        count -= std::exchange(files, {}).size();
        reader.emplace(storage, archive, reading);
        continue;
      }
      const bool matters = !HasOtherExtension(member->name) && !IsSystemFile(member->name);
      if (matters && !reading.as_read) throw NotUtf8(archive, member->name);
    }
    if (++count > kMostMembers) {
      throw Error(
          ErrorKind::kData,
          "{} takes the archives past the limit of {} files; unpack them, and pack the folder",
          Printable(archive.path), FormatCount(kMostMembers));
    }
    ViewFile& file = files.emplace_back(&archive, *std::move(member));
    const std::string& name = file.member.name;
    if (file.member.link || HasOtherExtension(name)) continue;
    if (file.member.offset) {
      Entry entry;
      reader->Attach(entry);
      file.version = std::move(entry.version);
      file.crc32c = entry.crc32c;
    } else if (!HasImageExtension(name)) {
      file.start = reader->Content(kStartBytes).value_or("");
    }
  }
  reach(archive.size);
  return files;
}

// Among several, an archive of loose files is a folder, as ImageNet's tar for each class is.
void PutLooseFilesInFolder(std::vector<ViewFile>& files) {
  const auto is_nested = [](const ViewFile& file) {
    return file.member.name.find('/') != std::string::npos && !IsSystemFile(file.member.name);
  };
  if (std::ranges::any_of(files, is_nested)) return;
  for (ViewFile& file : files) {
    const std::string folder = storage::AsFolder(*ArchiveStem(file.archive->path));
    file.member.name.insert(0, folder);
    if (file.member.link) file.member.link->insert(0, folder);
  }
}

const ViewFile* FindByName(const std::vector<ViewFile>& files, std::string_view name) {
  const auto found = std::ranges::lower_bound(files, name, {}, NameInArchive);
  return found != files.end() && found->member.name == name ? &*found : nullptr;
}

// As in unpacking, a later member replaces an earlier one. Another archive's must not.
void SortAndDropReplaced(std::vector<ViewFile>& files) {
  std::ranges::reverse(files);
  std::ranges::stable_sort(files, {}, NameInArchive);
  const auto replaces = [](const ViewFile& a, const ViewFile& b) {
    const std::string& name = a.member.name;
    if (name != b.member.name) return false;
    if (a.archive == b.archive || !HasImageExtension(name)) return true;
    throw Error(ErrorKind::kData, "{} is in both {} and {}; unpack them into folders of their own",
                Printable(name), Printable(b.archive->path), Printable(a.archive->path));
  };
  files.erase(std::ranges::unique(files, replaces).begin(), files.end());
}

// Those that keep their link lead nowhere.
void FollowLinks(std::vector<ViewFile>& files) {
  constexpr int kMostHops = 8;
  for (ViewFile& file : files) {
    const ViewFile* target = &file;
    for (int hop = 0; hop < kMostHops && target != nullptr && target->member.link; ++hop) {
      target = FindByName(files, *target->member.link);
    }
    if (target == nullptr || target->member.link || target == &file) continue;
    std::string name = std::move(file.member.name);
    file = *target;
    file.member.name = std::move(name);
  }
}

}  // namespace

class ArchiveView::Pages final : public storage::Listing {
 public:
  Pages(const Mount& mount, storage::ListRequest request)
      : mount_(mount), request_(std::move(request)) {
    SkipTo(std::max(request_.prefix, request_.start));
  }

  std::optional<storage::ListPage> Next() override {
    storage::ListPage page;
    std::size_t count = 0;
    for (; count < request_.page_size && next_ != mount_.files.end(); ++count) {
      const std::string path = mount_.folder + next_->member.name;
      if (!path.starts_with(request_.prefix) || (!request_.end.empty() && path >= request_.end))
        break;
      const std::size_t slash = path.find('/', request_.prefix.size());
      if (!request_.recursive && slash != std::string::npos) {
        page.folders.push_back(path.substr(0, slash + 1));
        SkipTo(path.substr(0, slash) + static_cast<char>('/' + 1));
        continue;
      }
      if (next_->member.link) {
        page.oddities.push_back({path, storage::IrregularFile::Kind::kBrokenLink});
      } else {
        page.objects.push_back({path, next_->member.size});
      }
      ++next_;
    }
    return count == 0 ? std::nullopt : std::optional(std::move(page));
  }

 private:
  void SkipTo(const std::string& path) {
    next_ = path.starts_with(mount_.folder)
                ? std::ranges::lower_bound(mount_.files, path.substr(mount_.folder.size()), {},
                                           NameInArchive)
                : mount_.files.end();
  }

  const Mount& mount_;
  const storage::ListRequest request_;
  std::vector<File>::const_iterator next_;
};

ArchiveView::ArchiveView(storage::Storage& outer, const Options& options, Progress* progress)
    : outer_(outer) {
  for (const std::string& place : PlacesIn(options)) {
    const std::string path = storage::AsFolder(place);
    for (std::size_t end = 0; !Holds(path) && (end = path.find('/', end + 1)) < path.size();) {
      const std::string folder = path.substr(0, end + 1);
      if (folder.size() < 2 || storage::FolderOf(folder.substr(0, end)).ends_with("://")) continue;
      const std::string file = path.substr(0, end);
      if (NamesSomeArchive(file) &&
          (storage::HasWildcard(storage::NameOf(file)) || outer.Stat(file))) {
        RefuseUnreadArchive(file);
      }
      std::vector<storage::ObjectInfo> archives = ArchivesAt(outer, file);
      if (archives.empty()) continue;
      if (folder == path && IsWebDataset(outer, archives.front(), options)) break;
      mounts_[folder] =
          Open({folder, std::move(archives), {options.encoding, options.as_read}}, progress);
    }
    RefuseInnerArchives(place, options);
  }
}

// Where they are all that there is to read. Beside images, the review of the listing finds them.
void ArchiveView::RefuseInnerArchives(const std::string& place, const Options& options) const {
  const std::string path = storage::AsFolder(place);
  const Mount* const mount = MountOf(path);
  if (mount == nullptr) return;
  const File* inner = nullptr;
  // A label file in here may have its images elsewhere.
  bool has_images = path != mount->folder && !options.root.empty();
  for (const File& file : mount->files) {
    const std::string& name = file.member.name;
    if (HasImageExtension(name)) {
      has_images = has_images || IsVisibleImage(name);
      if (has_images && path == mount->folder) return;
    } else if (NamesSomeArchive(name) && !IsHidden(name)) {
      if (inner == nullptr) inner = &file;
      if (!path.starts_with(mount->folder + name + "/")) continue;
      inner = &file;
      has_images = false;
      break;
    }
  }
  if (inner == nullptr || has_images) return;
  throw Error(ErrorKind::kData,
              "{} holds archives, such as {}, which are not read inside another. Unpack it, and "
              "pack the folder; the inner ones may stay as they are",
              Printable(inner->archive->path), Printable(inner->member.name));
}

std::shared_ptr<const ArchiveView::Mount> ArchiveView::Open(Mount mount, Progress* progress) {
  static std::mutex mutex;
  static std::map<std::string, std::weak_ptr<const Mount>> in_use;
  std::string key = fmt::format("{} {} {} {}", fmt::ptr(&outer_), mount.reading.as_read,
                                mount.reading.encoding, mount.folder);
  for (const storage::ObjectInfo& archive : mount.archives) {
    key += fmt::format("\n{} {} {}", archive.path, archive.size, archive.version);
  }
  std::unique_lock lock(mutex);
  std::erase_if(in_use, [](const auto& pair) { return pair.second.expired(); });
  if (auto open = in_use[key].lock()) return open;
  lock.unlock();
  const auto indexed = std::make_shared<Mount>(std::move(mount));
  Index(*indexed, progress);
  lock.lock();
  in_use[key] = indexed;
  return indexed;
}

void ArchiveView::Index(Mount& mount, Progress* progress) {
  std::uint64_t bytes = 0;
  for (const storage::ObjectInfo& archive : mount.archives) bytes += archive.size;
  const std::string path = mount.folder.substr(0, mount.folder.size() - 1);
  ReadingStage stage(progress, "Reading " + Printable(storage::NameOf(path)), bytes);
  std::vector<std::vector<File>> indexes(mount.archives.size());
  std::atomic<std::uint64_t> count = 0;
  ParallelFor(indexes.size(), UsableCores(), [&](std::size_t i) {
    indexes[i] = ReadIndex(outer_, mount.archives[i], mount.reading, count, stage);
    if (indexes.size() > 1) PutLooseFilesInFolder(indexes[i]);
  });
  stage.Finish();
  mount.files = std::move(indexes.front());
  for (std::size_t i = 1; i < indexes.size(); ++i) {
    std::ranges::move(std::exchange(indexes[i], {}), std::back_inserter(mount.files));
  }
  SortAndDropReplaced(mount.files);
  FollowLinks(mount.files);
}

std::uint64_t ArchiveView::Files() const {
  std::uint64_t files = 0;
  for (const auto& [folder, mount] : mounts_) files += mount->files.size();
  return files;
}

const ArchiveView::Mount* ArchiveView::MountOf(const std::string& path) const {
  for (const auto& [folder, mount] : mounts_) {
    if (path.starts_with(folder)) return mount.get();
  }
  return nullptr;
}

const ArchiveView::File* ArchiveView::Find(const std::string& path) const {
  const Mount* const mount = MountOf(path);
  if (mount == nullptr) return nullptr;
  const File* const file = FindByName(mount->files, path.substr(mount->folder.size()));
  return file == nullptr || file->member.link ? nullptr : file;
}

std::string ArchiveView::Enter(const std::string& path, const std::string& layout) const {
  const auto mount = mounts_.find(path + "/");
  if (mount == mounts_.end()) return path;
  const std::string own = storage::AsFolder(*ArchiveStem(path));
  const Pattern pattern(layout.empty() ? kClassFolders : layout);
  bool fits = false;
  for (const File& file : mount->second->files) {
    const std::string& name = file.member.name;
    if (IsSystemFile(name) || IsHidden(name)) continue;
    if (!name.starts_with(own)) return path;
    fits = fits || (HasImageExtension(name) && pattern.Match(name.substr(own.size())));
  }
  return fits ? mount->first + own.substr(0, own.size() - 1) : path;
}

std::unique_ptr<storage::Listing> ArchiveView::List(const storage::ListRequest& request) {
  const Mount* const mount = MountOf(request.prefix);
  return mount == nullptr ? outer_.List(request) : std::make_unique<Pages>(*mount, request);
}

std::optional<storage::ObjectInfo> ArchiveView::Stat(const std::string& path) {
  if (!Holds(path + "/")) return outer_.Stat(path);
  const File* const file = Find(path);
  if (file == nullptr) return std::nullopt;
  return storage::ObjectInfo{path, file->member.size};
}

std::future<std::string> ArchiveView::Read(const storage::ReadRequest& request) {
  if (!Holds(request.path)) return outer_.Read(request);
  return std::async(std::launch::deferred, [this, request] {
    const File* const file = Find(request.path);
    if (file == nullptr) {
      throw Error(ErrorKind::kNotFound, "{} does not exist", Printable(request.path));
    }
    const std::uint64_t offset = std::min(request.offset, file->member.size);
    return ReadFile(*file, offset,
                    std::min(request.length.value_or(UINT64_MAX), file->member.size - offset));
  });
}

std::string ArchiveView::ReadFile(const File& file, std::uint64_t offset, std::uint64_t length) {
  constexpr std::uint64_t kMostInflated = 1 << 30;
  const storage::ObjectInfo& archive = *file.archive;
  const Member& member = file.member;
  if (offset + length <= file.start.size()) return file.start.substr(offset, length);
  if (member.offset) {
    return outer_.Read({archive.path, archive.version, *member.offset + offset, length}).get();
  }
  const std::scoped_lock lock(mutex_);
  if (!inflated_.contains(&file)) {
    std::optional<std::string> content;
    ArchiveReader reader(outer_, archive);
    for (std::optional<Member> next; member.size <= kMostInflated && (next = reader.Next());) {
      if (next->number != member.number) continue;
      content = reader.Content();
      break;
    }
    if (!content) {
      throw Error(ErrorKind::kData, "{} in {} is damaged, or past the limit of 1 GB; unpack it",
                  Printable(member.name), Printable(archive.path));
    }
    inflated_[&file] = *std::move(content);
  }
  return inflated_[&file].substr(offset, length);
}

std::unique_ptr<storage::Writer> ArchiveView::Create(const std::string& path) {
  throw Error(ErrorKind::kUsage, "{} is in a source, which is never written to", Printable(path));
}

void ArchiveView::Delete(const std::string& path) { Create(path); }

}  // namespace shardline::source
