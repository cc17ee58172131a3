// Class folders, split folders, and folders that a label file describes.

#include <fmt/format.h>

#include <algorithm>
#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "shardline/base/error.h"
#include "shardline/base/text/text.h"
#include "shardline/image/image.h"
#include "shardline/source/drivers/driver.h"
#include "shardline/source/listing/folder_reader.h"
#include "shardline/source/listing/lister.h"
#include "shardline/source/text/names.h"
#include "shardline/storage/storage.h"

namespace shardline::source {
namespace {

std::string_view LastFolder(std::string_view folder) {
  return storage::NameOf(folder.substr(0, folder.size() - 1));
}

// Whether `folder`, directly under the root of `source`, would be a class.
bool HoldsImages(storage::Storage& storage, const FolderSource& source, const std::string& folder) {
  if (IsHidden(LastFolder(folder)) || IsSystemFile(LastFolder(folder))) return false;
  try {
    FolderReader reader(storage, source, folder);
    while (const std::optional<Entry> entry = reader.Next()) {
      if (entry->kind == EntryKind::kImage ||
          (!entry->lost_labels.empty() && entry->reason == image::reason::kUnsupported)) {
        return true;
      }
    }
  } catch (const Error& error) {
    // The listing itself reports a folder on disk that it may not enter.
    if (error.kind() != ErrorKind::kPermission || !IsOnDisk(folder)) throw;
  }
  return false;
}

// A look at the subfolders of one folder. Those without images do not count.
class Subfolders {
 public:
  Subfolders(storage::Storage& storage, const FolderSource& source, const std::string& folder)
      : storage_(storage),
        source_{.root = folder, .excluded = source.excluded},
        lister_(storage, {.prefix = folder, .recursive = false}) {}

  std::optional<std::string> Next() {
    // Enough for any folder of classes, and soon over on a flat prefix of millions.
    constexpr std::uint64_t kMostLooseFiles = 100'000;
    while (files_ < kMostLooseFiles) {
      const std::optional<Found> found = lister_.Next();
      if (!found) break;
      const std::string& path = found->object.path;
      if (found->is_folder && HoldsImages(storage_, source_, path)) return path;
      if (seen_.size() < 5) seen_.push_back(Printable(path.substr(source_.root.size())));
      if (found->is_folder) continue;
      ++files_;
      images_ += NamesSomeImage(path) ? 1 : 0;
    }
    return std::nullopt;
  }

  bool SawLooseImages() const { return images_ > 0; }
  const std::vector<std::string>& seen() const { return seen_; }

 private:
  storage::Storage& storage_;
  const FolderSource source_;
  Lister lister_;
  std::uint64_t files_ = 0;
  std::uint64_t images_ = 0;
  std::vector<std::string> seen_;
};

[[noreturn]] void ThrowNoClasses(const std::string& folder, const Subfolders& look) {
  if (look.seen().empty()) {
    throw Error(ErrorKind::kNotFound, "{} does not exist or is empty; check the path",
                Printable(folder.substr(0, folder.size() - 1)));
  }
  throw Error(
      ErrorKind::kData,
      "{} has no images in class folders; it holds {}such as {}. Put each class in a "
      "folder of its own, as in cats/1.jpg, say where it lies in the names with --layout, or "
      "give a label file as the source. docs/data/recipes.md shows how to pack other files",
      Printable(folder), look.SawLooseImages() ? "unlabelled images, in files " : "things ",
      fmt::join(look.seen(), ", "))
      .With({});
}

// Where the images of a split's folder lie if it has no classes: there, or in one like images/.
std::optional<std::string> ClasslessFolder(storage::Storage& storage, const FolderSource& source,
                                           const std::string& folder) {
  Subfolders look(storage, source, folder);
  std::optional<std::string> first = look.Next();
  if (!first) return folder;
  const std::string word = AsciiLower(LastFolder(*first));
  const bool placeholder = word == "test" || word == "images" || word == "unknown" ||
                           word == "unlabeled" || word == "unlabelled";
  return placeholder && !look.Next() ? first : std::nullopt;
}

// The folders under the root that hold images, if all of them are named after splits.
std::vector<std::string> SplitFolders(storage::Storage& storage, const FolderSource& source) {
  Subfolders top(storage, source, source.root);
  std::vector<std::string> splits;
  while (const std::optional<std::string> folder = top.Next()) {
    if (!SplitCalled(LastFolder(*folder))) return {};
    splits.push_back(*folder);
  }
  return splits;
}

// Competitions ship test/1.jpg, or test/unknown/1.jpg to suit loaders that demand a class.
bool IsUnlabelledTest(storage::Storage& storage, const FolderSource& source,
                      const std::string& folder, const std::vector<std::string>& splits) {
  const std::optional<std::string> images = ClasslessFolder(storage, source, folder);
  if (!images || images == folder) return images.has_value();
  const std::string name(LastFolder(*images));
  const auto has_that_class = [&](const std::string& other) {
    return other != folder && HoldsAnything(storage, other + name + "/");
  };
  return std::ranges::none_of(splits, has_that_class);
}

// All of that split would be rejected, which may be too few of the whole for --max-rejected.
void RefuseClasslessSplit(const Context& context, std::string_view name,
                          const std::string& folder) {
  const auto drops_it = [&](const std::string& pattern) {
    return Pattern(pattern).Match(storage::Join(name, "1.jpg")).has_value();
  };
  const bool may_get_labels = context.labelled_elsewhere || context.locations.back().file ||
                              (context.locations.size() > 2 && context.locations[1].file);
  if (context.former_rules || may_get_labels ||
      std::ranges::any_of(context.options.ignore, drops_it)) {
    return;
  }
  throw Error(ErrorKind::kData,
              "{} has no class folders, so its images have no labels. If a label file has them, "
              "give it as another source",
              Printable(folder))
      .With({Giving("ignore", storage::Join(name, "**"))});
}

// Fills in `split_folders` and `unlabelled`, and returns the names of those that have classes.
std::vector<std::string> ReadSplitFolders(Context& context, FolderSource& source,
                                          const std::vector<std::string>& splits) {
  storage::Storage& storage = context.storage;
  source.split_folders = true;
  std::vector<std::string> labelled;
  std::vector<std::string> classless;
  for (const std::string& folder : splits) {
    const std::string_view name = LastFolder(folder);
    if (SplitCalled(name) == dataset::Split::kTest &&
        IsUnlabelledTest(storage, source, folder, splits)) {
      source.unlabelled.push_back(storage::AsFolder(name));
      if (context.labelled_elsewhere) continue;
      context.notes.push_back(fmt::format(
          "{}/ has no class folders and is ignored; `shardline predict` labels such images", name));
    } else if (Subfolders(storage, source, folder).Next()) {
      labelled.emplace_back(name);
    } else {
      classless.push_back(folder);
    }
  }
  // With no labels at all, the caller has more to say.
  if (labelled.empty() && source.described.empty()) return labelled;
  for (const std::string& folder : classless) {
    RefuseClasslessSplit(context, LastFolder(folder), folder);
  }
  return labelled;
}

// Fills in `split_folders` and `unlabelled` from a look at the top folders, and returns the layout
// in words. Throws, saying what was seen, when no class folder holds an image.
std::string ReadFolderLayout(Context& context, FolderSource& source,
                             const std::vector<std::string>& splits) {
  storage::Storage& storage = context.storage;
  if (splits.empty()) {
    Subfolders top(storage, source, source.root);
    if (top.Next()) return "class folders";
    if (context.labelled_elsewhere && top.SawLooseImages()) return "a folder of images";
    ThrowNoClasses(source.root, top);
  }
  const std::vector<std::string> labelled = ReadSplitFolders(context, source, splits);
  if (labelled.empty()) {
    if (context.labelled_elsewhere) return "split folders of images";
    Subfolders look(storage, source, splits.back());
    while (look.Next()) continue;
    ThrowNoClasses(splits.back(), look);
  }
  if (source.split && labelled.size() > 1 && !context.former_rules) {
    const std::string flag(dataset::SplitName(*source.split));
    Suggestions ways;
    for (const std::string& name : labelled) {
      if (SplitCalled(name) == source.split) ways.push_back(Giving(flag, source.root + name));
    }
    const Error error(ErrorKind::kData,
                      "--{} {} holds several splits: {}. Give it the folder of one, or give the "
                      "whole as another source",
                      flag, Printable(source.root), fmt::format("{}", fmt::join(labelled, ", ")));
    throw ways.empty() ? error : error.With(ways);
  }
  return fmt::format("split folders ({}), each with class folders", fmt::join(labelled, ", "));
}

class FolderDriver final : public Driver {
 public:
  explicit FolderDriver(Context& context) : context_(context), storage_(context.storage) {}

  std::optional<std::string> Add(const Location& location) override {
    const std::string root = storage::AsFolder(location.path);
    context_.RefuseIfInDataset(root);
    FolderSource source{.root = root, .split = location.split, .excluded = ExcludedFrom(root)};
    const bool is_main = location.path == context_.locations[0].path;
    if (!context_.options.layout.empty() && TakeLayout(source, is_main)) {
      Keep(source, is_main);
      return "files by --layout";
    }
    if (const auto metadata = FindMetadata(storage_, root)) {
      const LabelSummary summary =
          context_.AddLabelFile({*metadata, root, root, location.split, /*split_folders=*/true});
      if (Describe(source, root, *metadata)) sources_.push_back(source);
      return fmt::format("a folder with {} ({})", storage::NameOf(metadata->path),
                         summary.description);
    }
    std::string description = ReadLayout(source);
    Keep(source, is_main);
    return description;
  }

  bool empty() const override { return sources_.empty(); }

  void Finish() override {
    for (const FolderSource& source : sources_) {
      for (NameRange& range : DivideFolder(storage_, source.root, context_.ways)) {
        slices_.push_back({ToWire(source), std::move(range)});
      }
    }
  }

  // Only in an archive are the files known before they are listed.
  Extent extent() const override {
    const auto is_archived = [&](const FolderSource& source) {
      return context_.storage.Holds(source.root);
    };
    return {.most_entries =
                std::ranges::all_of(sources_, is_archived) ? context_.storage.Files() : 0};
  }

  std::optional<Slice> NextSlice() override { return TakeFirst(slices_); }

  static void List(storage::Storage& storage, const Options& /*options*/, const Slice& slice,
                   const std::function<void(Entry&&)>& emit) {
    FolderReader reader(storage, FromWire<FolderSource>(slice.source), slice.range);
    while (std::optional<Entry> entry = reader.Next()) emit(std::move(*entry));
  }

 private:
  void Keep(FolderSource source, bool is_main) {
    const bool names_splits = AsciiLower(source.PatternText()).find("{split}") != std::string::npos;
    if (is_main && HasSplitsApart(context_.options) && !names_splits) {
      source.split = dataset::Split::kTrain;
    }
    if (is_main) context_.pattern = source.PatternText();
    context_.labels.Reserve(source);
    sources_.push_back(std::move(source));
  }

  // Leaves the labels in `folder` to its label file. Returns whether the folder is still listed,
  // to count the images that the file omits. A trial reads too few rows to tell which those are.
  bool Describe(FolderSource& source, const std::string& folder, const storage::ObjectInfo& file) {
    const bool is_listed = !context_.former_rules && context_.most_rows == UINT64_MAX;
    source.described.push_back(folder);
    source.excluded.push_back(is_listed ? file.path : folder);
    context_.lists_omitted |= is_listed;
    return is_listed;
  }

  // --layout is for the main source, and for any other whose first files fit it.
  bool TakeLayout(FolderSource& source, bool is_main) {
    constexpr int kFilesTried = 1000;
    const std::string& layout = context_.options.layout;
    const Pattern pattern(layout);
    if (is_main && !pattern.has_class()) {
      throw Error(ErrorKind::kUsage, "--layout '{}' needs a {{class}}, as {} is no label file",
                  Printable(layout), Printable(source.root));
    }
    bool fits = is_main;
    Lister lister(storage_, {.prefix = source.root});
    for (int tried = 0; !fits && pattern.has_class() && tried < kFilesTried; ++tried) {
      const std::optional<Found> found = lister.Next();
      if (!found) break;
      fits = Place(source, pattern, found->object.path).has_value();
    }
    if (fits) source.layout = layout;
    return fits;
  }

  std::string ReadLayout(FolderSource& source) {
    std::vector<std::string> splits = SplitFolders(storage_, source);
    const std::vector<std::string> described = AddSplitLabelFiles(source, splits);
    if (described.empty()) return ReadFolderLayout(context_, source, splits);
    ReadSplitFolders(context_, source, splits);
    return fmt::format("split folders, with labels in {}", fmt::join(described, ", "));
  }

  // The one table in a split's folder that labels its images, where no folders do.
  std::optional<LabelFile> FindLabelFile(const FolderSource& source, const std::string& folder,
                                         const std::vector<std::string>& splits) {
    if (const auto metadata = FindMetadata(storage_, folder)) return LabelFile{*metadata, folder};
    const std::optional<std::string> images = ClasslessFolder(storage_, source, folder);
    if (!images) return std::nullopt;
    const auto with_classes = std::ranges::find_if(splits, [&](const std::string& other) {
      return !ClasslessFolder(storage_, source, other);
    });
    const auto is_class = [&](const std::string& label) {
      return with_classes == splits.end() || HoldsAnything(storage_, *with_classes + label + "/");
    };
    // Any bytes pass as this, so that a file in an unnamed encoding is found, and then refused.
    Options options = context_.options;
    if (options.encoding.empty()) options.encoding = "LATIN1";
    std::vector<LabelFile> found;
    for (const storage::ObjectInfo& table : TablesIn(storage_, folder)) {
      try {
        Row row;
        const auto reader = RowReader::Open(storage_, table, options);
        while (reader->Next(row) && row.labels.empty()) continue;
        if (!std::ranges::any_of(row.labels, is_class)) continue;
        const auto root = FindRoot(storage_, {table}, options, {folder, *images});
        if (root) found.push_back({table, *root});
      } catch (const Error& error) {
        // It is some other table.
        if (error.kind() != ErrorKind::kData && error.kind() != ErrorKind::kUsage) throw;
      }
    }
    return found.size() == 1 ? std::optional(found[0]) : std::nullopt;
  }

  // Moves the split folders that have a label file from `splits` to the label files.
  std::vector<std::string> AddSplitLabelFiles(FolderSource& source,
                                              std::vector<std::string>& splits) {
    std::vector<std::string> names;
    std::vector<std::pair<std::string, storage::ObjectInfo>> described;
    for (const std::string& folder : splits) {
      std::optional<LabelFile> file = FindLabelFile(source, folder, splits);
      if (!file) continue;
      names.push_back(file->object.path.substr(source.root.size()));
      file->base = source.root;
      file->split = source.split ? source.split : SplitCalled(FirstFolder(names.back()));
      context_.AddLabelFile(*file);
      described.emplace_back(folder, file->object);
    }
    for (const auto& [folder, file] : described) {
      std::erase(splits, folder);
      Describe(source, folder, file);
    }
    return names;
  }

  std::vector<std::string> ExcludedFrom(const std::string& root) const {
    std::vector<std::string> folders = {context_.dataset};
    for (const Location& other : context_.locations) {
      folders.push_back(storage::AsFolder(other.path));
    }
    for (const LabelFile& file : context_.labels.source().files) {
      const bool in_split_folder =
          file.root.starts_with(root) && SplitCalled(FirstFolder(file.root.substr(root.size())));
      if (in_split_folder) folders.push_back(file.root);
    }
    std::erase_if(folders,
                  [&](const auto& path) { return path == root || !path.starts_with(root); });
    return folders;
  }

  Context& context_;
  storage::Storage& storage_;
  std::vector<FolderSource> sources_;
  std::deque<Slice> slices_;
};

}  // namespace

const Kind kFolders = {.singular = "a folder",
                       .plural = "folders",
                       .flags = {"layout"},
                       .may_lie_in_archives = true,
                       .open = OpenDriver<FolderDriver>,
                       .list = FolderDriver::List};

}  // namespace shardline::source
