// Class folders, split folders, and folders that a metadata file describes.

#include "shardline/source/driver.h"

#include <fmt/format.h>

#include <deque>
#include <utility>

#include "shardline/source/folders/layout.h"
#include "shardline/source/names.h"

namespace shardline::source {
namespace {

class FolderDriver final : public Driver {
 public:
  explicit FolderDriver(Context& context) : context_(context), storage_(context.storage) {}

  std::optional<std::string> Add(const Location& location) override {
    const std::string root = storage::AsFolder(location.path);
    context_.RefuseIfInDataset(root);
    if (const auto metadata = FindMetadata(storage_, root)) {
      const LabelSummary summary =
          context_.AddLabelFile({*metadata, root, root, location.split, /*split_folders=*/true});
      return fmt::format("a folder with {} ({})", storage::NameOf(metadata->path),
                         summary.description);
    }
    FolderSource source{.root = root, .split = location.split, .excluded = ExcludedFrom(root)};
    std::string description = ReadLayout(source);
    context_.labels.Reserve(source);
    sources_.push_back(std::move(source));
    return description;
  }

  bool empty() const override { return sources_.empty(); }

  void Finish() override {
    for (const FolderSource& source : sources_) {
      for (NameRange& range : DivideFolder(storage_, source.root, context_.ways)) {
        slices_.push_back({ToJson(source), std::move(range)});
      }
    }
  }

  std::optional<Slice> NextSlice() override { return TakeFirst(slices_); }

  static void List(storage::Storage& storage, const Options& /*options*/, const Slice& slice,
                   const std::function<void(Entry&&)>& emit) {
    FolderReader reader(storage, FolderSourceFromJson(slice.source), slice.range);
    while (std::optional<Entry> entry = reader.Next()) emit(std::move(*entry));
  }

 private:
  std::string ReadLayout(FolderSource& source) {
    std::vector<std::string> splits = SplitFolders(storage_, source);
    const std::vector<std::string> described = AddSplitMetadata(source, splits);
    if (described.empty()) return ReadFolderLayout(storage_, source, context_.notes);
    ReadSplitFolders(storage_, source, splits, context_.notes);
    return fmt::format("split folders, with labels in {}", fmt::join(described, ", "));
  }

  // Moves the split folders that have a metadata file from `splits` to the label files.
  std::vector<std::string> AddSplitMetadata(FolderSource& source,
                                            std::vector<std::string>& splits) {
    std::vector<std::string> names;
    std::erase_if(splits, [&](const std::string& folder) {
      const auto metadata = FindMetadata(storage_, folder);
      if (!metadata) return false;
      names.push_back(metadata->path.substr(source.root.size()));
      context_.AddLabelFile({*metadata, folder, source.root,
                             source.split ? source.split : SplitCalled(FirstFolder(names.back()))});
      source.excluded.push_back(folder);
      return true;
    });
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

extern const Kind kFolders = {.singular = "a folder",
                              .plural = "folders",
                              .flags = {},
                              .open = OpenDriver<FolderDriver>,
                              .list = FolderDriver::List};

}  // namespace shardline::source
