#include "shardline/source/drivers/folder_layout.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string_view>

#include "shardline/base/error.h"
#include "shardline/base/text/text.h"
#include "shardline/image/image.h"
#include "shardline/source/listing/lister.h"
#include "shardline/source/text/names.h"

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

// Competitions ship test/1.jpg, or test/unknown/1.jpg to suit loaders that demand a class.
bool IsUnlabelledTest(storage::Storage& storage, const FolderSource& source,
                      const std::string& folder, const std::vector<std::string>& splits) {
  const std::optional<std::string> images = ClasslessFolder(storage, source, folder);
  if (!images || images == folder) return images.has_value();
  const std::string name(LastFolder(*images));
  const auto has_that_class = [&](const std::string& other) {
    return other != folder &&
           Lister(storage, {.prefix = other + name + "/", .page_size = 1}).Next();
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

}  // namespace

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

std::vector<std::string> SplitFolders(storage::Storage& storage, const FolderSource& source) {
  Subfolders top(storage, source, source.root);
  std::vector<std::string> splits;
  while (const std::optional<std::string> folder = top.Next()) {
    if (!SplitCalled(LastFolder(*folder))) return {};
    splits.push_back(*folder);
  }
  return splits;
}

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

std::string ReadFolderLayout(Context& context, FolderSource& source) {
  storage::Storage& storage = context.storage;
  const std::vector<std::string> splits = SplitFolders(storage, source);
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

}  // namespace shardline::source
