#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "shardline/base/error.h"
#include "shardline/base/json.h"
#include "shardline/base/text.h"
#include "shardline/source/exclusions.h"
#include "shardline/source/folders/layout.h"
#include "shardline/source/inputs.h"
#include "shardline/source/labels/census.h"
#include "shardline/source/names.h"
#include "shardline/source/part.h"
#include "shardline/source/path_group.h"
#include "shardline/source/source.h"

namespace shardline::source {
namespace {

class Surveyor {
 public:
  Surveyor(storage::Storage& storage, const Options& options, const std::string& dataset)
      : storage_(storage),
        options_(OptionsFromJson(OptionsToJson(options))),
        inputs_(FindInputs(storage, options_)),
        dataset_(dataset.empty() ? "" : storage::AsFolder(storage::Canonical(dataset))) {
    labels_.multi_label = options.multi_label || !options.label_separator.empty();
  }

  Layout Run(int ways) {
    RefuseBadGrouping();
    const Exclusions is_readable(storage_, options_);
    // Label files go first: a folder that holds their images is not one of a folder source's.
    std::vector<std::string> words(inputs_.size());
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      if (inputs_[i].file) words[i] = AddLabelFile(inputs_[i]);
    }
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      if (!inputs_[i].records.empty()) {
        words[i] = AddRecords(inputs_[i]);
      } else if (!inputs_[i].file) {
        words[i] = AddFolder(inputs_[i]);
      }
      if (const auto split = inputs_[i].split) {
        words[i] = fmt::format("{}: {}", dataset::SplitName(*split), words[i]);
      }
    }
    RefuseIdleFlags();
    RefuseNumberedLabels();

    layout_.description = fmt::format("{}", fmt::join(words, "; "));
    layout_.multi_label = labels_.multi_label;
    for (const FolderSource& folder : labels_.folders) {
      AddParts(folder, DivideFolder(storage_, folder.root, ways));
    }
    layout_.parts_hold_rows = !labels_.files.empty();
    if (layout_.parts_hold_rows) AddParts(labels_, census_.Divide(ways));
    return std::move(layout_);
  }

 private:
  // Each Add returns its layout in words.
  std::string AddLabelFile(const Input& input) {
    LabelFile file{.object = *input.file, .split = input.split};
    const std::string name = Printable(storage::NameOf(input.path));
    const std::optional<std::string> root = FindRoot(storage_, file, options_, input.roots);
    file.base = file.root = root.value_or(input.roots[0]);
    if (!root) {
      layout_.notes.push_back(
          fmt::format("the first images of {} are not in {}; --root says where its paths start",
                      name, Printable(file.root)));
    } else if (root != input.roots[0]) {
      layout_.notes.push_back(
          fmt::format("the images of {} were found in {}", name, Printable(file.root)));
    }
    const LabelSummary summary = AddRows(file);
    const auto is_number = [](const std::string& label) {
      return ParseUnsigned(label).has_value();
    };
    if (std::ranges::all_of(summary.classes, is_number)) numbered_ = {input.path, summary.classes};
    return fmt::format("label file {} ({})", name, summary.description);
  }

  LabelSummary AddRows(const LabelFile& file) {
    LabelSummary summary = census_.Take(storage_, file, options_);
    labels_.files.push_back(file);
    labels_.multi_label |= summary.multi_label;
    layout_.notes.insert(layout_.notes.end(), summary.notes.begin(), summary.notes.end());
    if (file.split == dataset::Split::kTrain && summary.holds_out) {
      layout_.notes.push_back(fmt::format("every row of {} goes to train, whatever split it names",
                                          Printable(storage::NameOf(file.object.path))));
    }
    return summary;
  }

  std::string AddRecords(const Input& input) {
    if (!dataset_.empty() && input.records.front().path.starts_with(dataset_)) {
      throw HoldsItsSource();
    }
    const RecordKeys keys = FindRecordKeys(storage_, input.records, options_);
    for (const RecordSource& source : RecordSources(input.records, keys, input.split)) {
      layout_.parts.push_back(WritePart({options_, source, {}}));
    }
    return fmt::format("{} (images under {}, labels under {})",
                       Counted(input.records.size(), "TFRecord file"), Printable(keys.image),
                       Printable(keys.class_name.empty() ? keys.label : keys.class_name));
  }

  Error HoldsItsSource() const {
    return {ErrorKind::kUsage, "the dataset {} would hold its own source; choose another place",
            Printable(dataset_)};
  }

  std::string AddFolder(const Input& input) {
    const std::string root = storage::AsFolder(input.path);
    if (!dataset_.empty() && root.starts_with(dataset_)) throw HoldsItsSource();
    if (const auto metadata = FindMetadata(storage_, root)) {
      const LabelSummary summary = AddRows({*metadata, root, root, input.split});
      labels_.files.back().split_folders = summary.in_split_folders;
      return fmt::format("a folder with {} ({})", storage::NameOf(metadata->path),
                         summary.description);
    }
    FolderSource source{.root = root, .split = input.split, .excluded = ExcludedFrom(root)};
    std::vector<std::string> splits = SplitFolders(storage_, source);
    const std::vector<std::string> described = AddSplitMetadata(source, splits);
    if (described.empty()) {
      std::string words = ReadFolderLayout(storage_, source, layout_.notes);
      labels_.folders.push_back(std::move(source));
      return words;
    }
    ReadSplitFolders(storage_, source, splits, layout_.notes);
    labels_.folders.push_back(std::move(source));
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
      AddRows({*metadata, folder, source.root,
               source.split ? source.split : SplitCalled(FirstFolder(names.back()))});
      source.excluded.push_back(folder);
      return true;
    });
    return names;
  }

  std::vector<std::string> ExcludedFrom(const std::string& root) const {
    std::vector<std::string> folders = {dataset_};
    for (const Input& input : inputs_) folders.push_back(storage::AsFolder(input.path));
    for (const LabelFile& file : labels_.files) {
      const bool in_split_folder =
          file.root.starts_with(root) && SplitCalled(FirstFolder(file.root.substr(root.size())));
      if (in_split_folder) folders.push_back(file.root);
    }
    std::erase_if(folders,
                  [&](const auto& path) { return path == root || !path.starts_with(root); });
    return folders;
  }

  void RefuseBadGrouping() const {
    if (options_.group_by_path.empty()) return;
    if (!options_.group_by.empty()) {
      throw Error(ErrorKind::kUsage, "--group-by and --group-by-path conflict; give one of them");
    }
    const PathGroup compiles(options_.group_by_path);
  }

  void RefuseIdleFlags() const {
    const auto may_be_grouped = [&](const LabelFile& file) {
      return !OptionsFor(file, options_).group_by.empty();
    };
    if (!options_.group_by.empty() && std::ranges::none_of(labels_.files, may_be_grouped)) {
      throw Error(ErrorKind::kUsage,
                  "--group-by names a label file's column, but {} is not one; use --group-by-path",
                  Printable(options_.source));
    }
    if (labels_.files.empty()) {
      RefuseGiven("label files",
                  {"root", "validation_root", "test_root", "path_column", "label_column",
                   "split_column", "encoding", "delimiter", "label_separator"});
    }
    if (std::ranges::all_of(inputs_, [](const Input& input) { return input.records.empty(); })) {
      RefuseGiven("TFRecords", {"image_key", "label_key", "name_key"});
    }
  }

  void RefuseGiven(std::string_view use, std::initializer_list<const char*> keys) const {
    const Json flags = OptionsToJson(options_);
    for (std::string key : keys) {
      if (flags[key].get_ref<const std::string&>().empty()) continue;
      std::ranges::replace(key, '_', '-');
      const Input& main = inputs_.front();
      const char* const kind = main.file              ? "a label file"
                               : main.records.empty() ? "a folder"
                                                      : "TFRecords";
      throw Error(ErrorKind::kUsage,
                  "--{} is for {}, but {} is {}; leave it out, or give those as the source", key,
                  use, Printable(main.path), kind);
    }
  }

  // ImageNet's validation labels are passed round as numbers in at least two different orders.
  void RefuseNumberedLabels() const {
    const auto& [path, numbers] = numbered_;
    if (numbers.empty() || inputs_[0].file || labels_.folders.empty()) return;
    const FolderSource& main = labels_.folders[0];
    if (main.split != dataset::Split::kTrain || main.split_folders) return;
    const auto is_class = [&](const std::string& number) {
      return Walk(storage_, {.prefix = main.root + number + "/", .page_size = 1})
          .Next()
          .has_value();
    };
    constexpr std::size_t kNumbersTried = 20;
    const auto last = std::next(numbers.begin(), std::min(numbers.size(), kNumbersTried));
    if (std::any_of(numbers.begin(), last, is_class)) return;
    throw Error(ErrorKind::kData,
                "{} labels images with numbers such as {}, but no class folder in {} is called so; "
                "give a label file with the folders' names",
                Printable(path), *numbers.begin(), Printable(main.root));
  }

  template <typename Source>
  void AddParts(const Source& source, const std::vector<NameRange>& ranges) {
    for (const NameRange& range : ranges) {
      layout_.parts.push_back(WritePart({options_, source, range}));
    }
  }

  storage::Storage& storage_;
  const Options options_;
  const std::vector<Input> inputs_;
  const std::string dataset_;
  LabelSource labels_;
  Census census_;
  std::pair<std::string, std::set<std::string>> numbered_;  // A file whose labels are all numbers.
  Layout layout_;
};

}  // namespace

Layout Survey(storage::Storage& storage, const Options& options, const std::string& dataset,
              int ways) {
  return Surveyor(storage, options, dataset).Run(ways);
}

}  // namespace shardline::source
