#include "shardline/source/labels/matching/search.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "shardline/base/error.h"
#include "shardline/base/text/text.h"
#include "shardline/source/labels/matching/locate.h"
#include "shardline/source/labels/matching/row_codec.h"
#include "shardline/source/listing/lister.h"
#include "shardline/source/text/names.h"

namespace shardline::source {
namespace {

// The first byte of a sorted value. Under one key, files come before rows.
constexpr char kFileMark = 'f';
constexpr char kRowMark = 'r';
constexpr char kForeignRowMark = 'x';

std::string WithSlashes(std::string written) {
  // Label Studio serves a local file as /data/local-files/?d=PATH.
  if (const std::size_t query = written.find("/?d="); query != std::string::npos) {
    written.erase(0, query + 3).front() = '/';
  }
  return ResolvePath("", written).path;
}

// Label Studio puts eight hex digits and a dash before the name of a file that is uploaded.
std::string_view WithoutUploadId(std::string_view name) {
  const bool has_id = name.find_first_not_of("0123456789abcdef") == 8 && name[8] == '-';
  return has_id ? name.substr(9) : name;
}

std::string SearchKey(std::string_view path) {
  return KeyOf(WithoutUploadId(storage::NameOf(path)));
}

// "a/" for "a/b/".
std::string_view ParentOf(std::string_view folder) {
  return storage::FolderOf(folder.substr(0, folder.size() - 1));
}

// "a/b/", "b/" and "" for "a/b/".
std::vector<std::string_view> EndsOf(std::string_view folder) {
  std::vector<std::string_view> ends = {folder};
  while (!folder.empty()) ends.push_back(folder = folder.substr(folder.find('/') + 1));
  return ends;
}

void AddWithParents(std::string_view path, std::unordered_set<std::string>& folders) {
  std::string_view folder = storage::FolderOf(path);
  while (!folder.empty() && folders.insert(ComposeAccents(folder)).second)
    folder = ParentOf(folder);
}

Suggestion GivingRoot(const LabelFile& file, std::string root) {
  return Giving(file.split == dataset::Split::kValidation ? "validation_root"
                : file.split == dataset::Split::kTest     ? "test_root"
                                                          : "root",
                std::move(root));
}

}  // namespace

bool ForeignPaths::Holds(const std::string& written) {
  if (!IsOnDisk(written) && !written.starts_with("file://")) return false;
  if (written.substr(1, 2) == ":\\" || written.substr(1, 2) == ":/") return true;
  const bool leaves_root = written.starts_with("..") || written.starts_with("file://") ||
                           std::string_view("/\\~").find(written[0]) != std::string_view::npos;
  if (!leaves_root) return file_.misses_root;
  const Reference reference = ResolvePath(file_.root, written);
  if (reference.root_size > 0 && !file_.misses_root) return false;
  const auto [folder, is_new] =
      is_there_.try_emplace(std::string(storage::FolderOf(reference.path)));
  if (is_new) {
    const Located located = Locate(storage_, {reference})[0];
    folder->second =
        located.file || located.unreadable ||
        Lister(storage_, {.prefix = folder->first, .recursive = false, .page_size = 1}).Next();
  }
  // A folder such as /data may be on both machines.
  return !folder->second || (file_.misses_root && !storage_.Stat(reference.path));
}

struct ImageSearch::File {
  std::string path;
  std::string folder;  // From its root, and composed.
};

// The files of one key. A few for each folder are enough to choose, or to show that there is no
// choosing.
class ImageSearch::Namesakes {
 public:
  void Add(const File& file) {
    constexpr std::size_t kMostKept = 32;
    const std::string key = KeyOf(storage::NameOf(file.path));
    for (const std::string_view end : EndsOf(file.folder)) {
      std::vector<File>& files =
          (end == file.folder ? in_folder_ : deeper_)[std::string(end) + key];
      if (files.size() < kMostKept && std::ranges::count(files, file.path, &File::path) == 0) {
        files.push_back(file);
      }
    }
  }

  // Those in `folder`, or else, if `at_any_depth`, in a folder that ends so.
  std::vector<File> Fitting(std::string_view folder, std::string_view name,
                            bool at_any_depth) const {
    const std::string stem = ComposeAccents(WithoutImageExtension(name));
    const auto has_other_extension = [&](const File& file) {
      return HasImageExtension(name) && ExtensionOf(file.path) != ExtensionOf(name);
    };
    const auto has_other_stem = [&](const File& file) {
      return ComposeAccents(WithoutImageExtension(storage::NameOf(file.path))) != stem;
    };
    for (const auto* by_folder : {&in_folder_, &deeper_}) {
      const auto found = by_folder->find(std::string(folder) + KeyOf(name));
      std::vector<File> files = found == by_folder->end() ? std::vector<File>() : found->second;
      std::erase_if(files, has_other_extension);
      if (!std::ranges::all_of(files, has_other_stem)) std::erase_if(files, has_other_stem);
      if (!files.empty() || !at_any_depth) return files;
    }
    return {};
  }

 private:
  std::map<std::string, std::vector<File>> in_folder_;  // By the end of the path.
  std::map<std::string, std::vector<File>> deeper_;
};

ImageSearch::ImageSearch(storage::Storage& storage, const LabelFile& file, Progress* progress)
    : file_(file), roots_(file.searched.empty() ? std::vector{file.root} : file.searched) {
  if (progress != nullptr) progress->Begin("Finding images by name", 0);
  for (const std::string& root : roots_) {
    Lister lister(storage, {.prefix = root});
    while (const std::optional<Found> found = lister.Next()) {
      if (progress != nullptr) progress->Advance(1);
      const std::string& path = found->object.path;
      const std::string_view name = std::string_view(path).substr(root.size());
      if (found->oddity || !IsVisibleImage(name)) continue;
      AddWithParents(name, folders_here_);
      sorter_.Add(SearchKey(name),
                  kFileMark + path + '\0' + ComposeAccents(storage::FolderOf(name)));
    }
  }
}

void ImageSearch::Add(const Row& row, bool is_foreign) {
  std::string encoded;
  EncodeRow(0, row, encoded);
  const std::string path = WithSlashes(row.path);
  if (is_foreign) AddWithParents(path, folders_there_);
  sorter_.Add(SearchKey(path), (is_foreign ? kForeignRowMark : kRowMark) + encoded);
}

bool ImageSearch::MayBeSame(std::string_view there, std::string_view here) const {
  if (there.empty()) return true;
  const std::string their_name(there.substr(ParentOf(there).size()));
  const std::string our_name(here.substr(ParentOf(here).size()));
  // If either side has both folders, they are two, and the row's image is missing.
  if (folders_here_.contains(std::string(ParentOf(here)) + their_name)) return false;
  if (here.empty()) return true;
  if (folders_there_.contains(std::string(ParentOf(there)) + our_name)) return false;
  const auto their_split = SplitInName(their_name);
  const auto our_split = SplitInName(our_name);
  return !their_split || !our_split || their_split == our_split;
}

std::vector<ImageSearch::File> ImageSearch::Match(const Namesakes& files,
                                                  const std::string& written, bool is_foreign,
                                                  std::string& shared) const {
  const std::string path = WithSlashes(written);
  const std::string folder = ComposeAccents(storage::FolderOf(path));
  for (const std::string_view end : EndsOf(folder)) {
    shared = end;
    std::vector<File> fitting =
        files.Fitting(end, storage::NameOf(path), is_foreign || folder.empty());
    if (fitting.empty() && is_foreign) continue;
    std::erase_if(fitting, [&](const File& file) {
      return !MayBeSame(folder.substr(0, folder.size() - end.size()),
                        file.folder.substr(0, file.folder.size() - end.size()));
    });
    return fitting;
  }
  const std::string_view original = WithoutUploadId(storage::NameOf(path));
  if (original == storage::NameOf(path) || folder.find("upload/") == std::string::npos) return {};
  return files.Fitting("", original, true);
}

Error ImageSearch::Ambiguous(const Row& row, const std::vector<File>& files,
                             std::string_view shared) const {
  Suggestions ways;
  for (const File& file : files) {
    std::string_view root = storage::FolderOf(file.path);
    for (auto depth = std::ranges::count(shared, '/'); depth > 0; --depth) root = ParentOf(root);
    // Each root above it, too, as the other rows' images may lie beside that folder.
    for (; root.size() > file_.root.size(); root = ParentOf(root)) {
      ways.push_back(GivingRoot(file_, std::string(root)));
    }
  }
  return Error(ErrorKind::kData,
               "{}, line {}: '{}' could be {} or {}; give --root the folder that is meant, or "
               "write more of the path",
               Printable(file_.object.path), row.line, Printable(row.path),
               Printable(files[0].path), Printable(files[1].path))
      .With(std::move(ways));
}

std::uint64_t ImageSearch::Finish(const std::function<void(const Row&)>& visit) {
  std::uint64_t found = 0;
  std::string key;
  Namesakes namesakes;
  std::map<std::string, Row> claims;  // The first foreign row that each of them fits.
  while (const BlockCursor* pair = sorter_.Next()) {
    if (pair->key() != key) {
      namesakes = {};
      claims.clear();
    }
    key = pair->key();
    const std::string_view value = std::string_view(pair->value()).substr(1);
    if (pair->value()[0] == kFileMark) {
      const std::size_t end = value.find('\0');
      namesakes.Add({std::string(value.substr(0, end)), std::string(value.substr(end + 1))});
      continue;
    }
    const bool is_foreign = pair->value()[0] == kForeignRowMark;
    std::size_t unused = 0;
    Row row = DecodeRow(value, unused);
    std::string shared;
    const std::vector<File> files =
        row.stored ? std::vector<File>() : Match(namesakes, row.path, is_foreign, shared);
    if (files.size() > 1) throw Ambiguous(row, files, shared);
    if (!files.empty() && is_foreign) {
      const Row& first = claims.try_emplace(files[0].path, row).first->second;
      if (KeyOf(WithSlashes(first.path)) != KeyOf(WithSlashes(row.path)) &&
          first.labels != row.labels) {
        throw Error(ErrorKind::kData,
                    "{}, line {}: '{}' and '{}' on line {} have different labels, but only {} fits "
                    "either; give --root a folder that holds both images",
                    Printable(file_.object.path), row.line, Printable(row.path),
                    Printable(first.path), first.line, Printable(files[0].path));
      }
    }
    if (!files.empty()) row.path = files[0].path.substr(file_.root.size());
    found += files.size();
    visit(row);
  }
  return found;
}

Suggestions RootsNearby(storage::Storage& storage, const LabelFile& file,
                        const std::string& written) {
  constexpr int kMostSeen = 50;
  const std::string parent(ParentOf(file.root));
  if (parent.size() <= 1 || parent.ends_with("://")) return {};
  std::vector<std::string> roots = {parent};
  try {
    Lister lister(storage, {.prefix = parent, .recursive = false});
    std::optional<Found> found;
    for (int seen = 0; seen < kMostSeen && (found = lister.Next()); ++seen) {
      if (found->is_folder) roots.push_back(storage::AsFolder(found->object.path));
    }
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kPermission) throw;
    return {};
  }
  const std::string path = WithSlashes(written);
  const std::string_view name = storage::NameOf(path);
  Suggestions ways;
  for (const std::string_view end : EndsOf(storage::FolderOf(path))) {
    if (end.starts_with('/') || end.starts_with("..")) continue;
    for (const std::string& root : roots) {
      const Reference reference = ResolvePath(root, std::string(end).append(name));
      if (Locate(storage, {reference})[0].file) ways.push_back(GivingRoot(file, root));
    }
    if (!ways.empty()) break;
  }
  return ways;
}

}  // namespace shardline::source
