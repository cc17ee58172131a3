// Class folders, split folders, and folders that a label file describes.

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <utility>

#include "shardline/base/error.h"
#include "shardline/base/text/text.h"
#include "shardline/source/drivers/driver.h"
#include "shardline/source/drivers/folder_layout.h"
#include "shardline/source/text/names.h"

namespace shardline::source {
namespace {

class FolderDriver final : public Driver {
 public:
  explicit FolderDriver(Context& context) : context_(context), storage_(context.storage) {}

  std::optional<std::string> Add(const Location& location) override {
    const std::string root = storage::AsFolder(location.path);
    context_.RefuseIfInDataset(root);
    FolderSource source{.root = root, .split = location.split, .excluded = ExcludedFrom(root)};
    const bool is_main = location.path == context_.locations[0].path;
    if (!context_.options.layout.empty() && TakeLayout(source, is_main)) {
      return Keep(source, is_main, "files by --layout");
    }
    if (const auto metadata = FindMetadata(storage_, root)) {
      const LabelSummary summary =
          context_.AddLabelFile({*metadata, root, root, location.split, /*split_folders=*/true});
      if (Describe(source, root, *metadata)) sources_.push_back(source);
      return fmt::format("a folder with {} ({})", storage::NameOf(metadata->path),
                         summary.description);
    }
    std::string description = ReadLayout(source);
    return Keep(source, is_main, std::move(description));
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
      return context_.archives.Holds(source.root);
    };
    return {.most_entries =
                std::ranges::all_of(sources_, is_archived) ? context_.archives.Files() : 0};
  }

  std::optional<Slice> NextSlice() override { return TakeFirst(slices_); }

  static void List(storage::Storage& storage, const Options& /*options*/, const Slice& slice,
                   const std::function<void(Entry&&)>& emit) {
    FolderReader reader(storage, FromWire<FolderSource>(slice.source), slice.range);
    while (std::optional<Entry> entry = reader.Next()) emit(std::move(*entry));
  }

 private:
  std::string Keep(FolderSource source, bool is_main, std::string description) {
    const bool names_splits = AsciiLower(source.PatternText()).find("{split}") != std::string::npos;
    if (is_main && HasSplitsApart(context_.options) && !names_splits) {
      source.split = dataset::Split::kTrain;
    }
    if (is_main) context_.pattern = source.PatternText();
    context_.labels.Reserve(source);
    sources_.push_back(std::move(source));
    return description;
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
    if (described.empty()) return ReadFolderLayout(context_, source);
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
      return with_classes == splits.end() ||
             Lister(storage_, {.prefix = *with_classes + label + "/", .page_size = 1}).Next();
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
