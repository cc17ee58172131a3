// Label files, and those that other drivers find.

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <set>
#include <utility>

#include "shardline/base/error.h"
#include "shardline/base/json/json.h"
#include "shardline/base/text/text.h"
#include "shardline/dataset/format/layout.h"
#include "shardline/source/drivers/driver.h"
#include "shardline/source/labels/label_doubts.h"
#include "shardline/source/listing/lister.h"
#include "shardline/source/text/names.h"
#include "shardline/storage/objects.h"

namespace shardline::source {
namespace {

// Annotation tools export JSON that has no row for each image.
void RefuseNestedJson(storage::Storage& storage, const storage::ObjectInfo& file) {
  constexpr std::uint64_t kBytesRead = 64 << 10;
  if (ExtensionOf(file.path) != "json") return;
  const std::string start = storage.Read({file.path, file.version, 0, kBytesRead}).get();
  const auto has = [&](std::string_view key) {
    return start.find(fmt::format("\"{}\"", key)) != std::string::npos;
  };
  const bool from_label_studio = has("annotations") && has("result");
  const bool from_fiftyone = has("classes") && has("labels");
  if (!from_fiftyone && !has("annotations") && !has("categories") && !has("images")) return;
  throw Error(ErrorKind::kData,
              "{} is {}, with no plain row for each image; docs/data/recipes.md has a few lines of "
              "Python that pack it",
              Printable(file.path),
              from_label_studio ? "a Label Studio export"
              : from_fiftyone   ? "a FiftyOne export"
                                : "COCO JSON, or like it");
}

class LabelDriver final : public Driver {
 public:
  explicit LabelDriver(Context& context) : context_(context) {}

  std::optional<std::string> Add(const Location& location) override {
    if (!location.file) return AddPattern(location);
    RefuseIfNoLabelFile(location.path);
    LabelFile file{.object = *location.file, .split = location.split};
    const LabelSummary summary = Read(file);
    const auto labels = summary.classes | std::views::keys;
    const auto is_number = [](const std::string& label) {
      return ParseUnsigned(label).has_value();
    };
    if (std::ranges::all_of(labels, is_number)) {
      numbered_ = {location.path, {labels.begin(), labels.end()}};
    }
    if (HoldsPythonRows(location.path)) return "rows from Python";
    return fmt::format("label file {} ({})", NameOf(file), summary.description);
  }

  bool empty() const override { return source().files.empty(); }

  void Finish() override {
    RefuseIdleGrouping();
    RefuseNumberedLabels();
    const LabelSummary& summary = context_.labels.summary();
    if (!context_.options.as_read) {
      RefuseDoubtfulLabels(summary, context_.classes, context_.options);
      RefuseUnreadSplits(summary);
    }
    if (HoldsWholeFloats(summary.classes, [&] { return KnownClasses(); })) {
      context_.labels.MakeLabelsWhole();
    }
  }

  Extent extent() const override { return {.most_entries = context_.labels.rows()}; }

  std::optional<Slice> NextSlice() override {
    std::optional<std::string> rows = context_.labels.Next(context_.ways);
    if (!rows) return std::nullopt;
    return Slice{.source = ToWire(source()), .payload = *std::move(rows)};
  }

  static void List(storage::Storage& storage, const Options& /*options*/, const Slice& slice,
                   const std::function<void(Entry&&)>& emit) {
    ListSortedRows(storage, FromWire<LabelSource>(slice.source), slice.payload, emit);
  }

 private:
  const LabelSource& source() const { return context_.labels.source(); }

  static std::string NameOf(const LabelFile& file) {
    return Printable(storage::NameOf(file.object.path));
  }

  std::optional<std::string> AddPattern(const Location& location) {
    const std::vector<storage::ObjectInfo> files =
        LabelFilesMatching(context_.storage, location.path);
    if (files.empty()) return std::nullopt;
    // As with shards of records, the names give the splits if any of them is held out.
    const std::size_t fixed = SharedFolder(files.front().path, files.back().path).size();
    const auto split_of = [&](const storage::ObjectInfo& object) {
      return SplitInName(object.path.substr(fixed));
    };
    const bool names_splits = std::ranges::any_of(files, [&](const storage::ObjectInfo& object) {
      return split_of(object).value_or(dataset::Split::kTrain) != dataset::Split::kTrain;
    });
    std::string description;
    for (const storage::ObjectInfo& object : files) {
      LabelFile file{.object = object, .split = location.split};
      if (names_splits) file.named_split = split_of(object);
      description = Read(file, object.path.substr(0, fixed)).description;
    }
    return fmt::format("{} ({})", Counted(files.size(), "label file"), description);
  }

  // Those of --classes, or else those of the dataset, if it has been packed before.
  std::vector<std::string> KnownClasses() const {
    if (!context_.classes.empty() || context_.dataset.empty()) return context_.classes;
    const std::string path = storage::Join(context_.dataset, dataset::kPlanFile);
    const Json plan =
        Json::parse(storage::ReadIfPresent(context_.storage, path).value_or(""), nullptr, false);
    if (!plan.contains("classes")) return {};
    return ReadJson(plan["classes"].dump(), Printable(path), NamesFromJson);
  }

  // The names of its images start from `shared`, if that is given and they lie under it.
  LabelSummary Read(LabelFile& file, const std::string& shared = "") {
    const Options& options = context_.options;
    // Beside class folders, a label file has labels of its own.
    if (context_.locations[0].file || !file.split || file.split == dataset::Split::kTrain)
      file.layout = options.layout;
    if (NamesClasses(file.layout) && !options.label_column.empty()) {
      throw Error(ErrorKind::kUsage,
                  "--label-column and the {{class}} in --layout conflict; give one of them");
    }
    try {
      ChooseRoot(file);
      file.base = !shared.empty() && file.root.starts_with(shared) ? shared : file.root;
      return context_.AddLabelFile(file);
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::kData) RefuseNestedJson(context_.storage, file.object);
      throw;
    }
  }

  void ChooseRoot(LabelFile& file) {
    const Options& options = context_.options;
    const std::vector<std::string> roots = LikelyRoots(file, options);
    file.root = roots[0];
    if (!options.more_roots.empty() && file.root == storage::AsFolder(options.root)) {
      return SearchEveryRoot(file);
    }
    SettleRoot(context_.storage, file, options, roots);
    if (file.root == roots[0]) return;
    context_.notes.push_back(
        fmt::format("the images of {} were found in {}", NameOf(file), Printable(file.root)));
  }

  // Names start from the folder that the roots share.
  void SearchEveryRoot(LabelFile& file) const {
    file.searched = {file.root};
    for (const std::string& root : context_.options.more_roots) {
      file.searched.push_back(storage::AsFolder(root));
      file.root = std::string(SharedFolder(file.root, file.searched.back()));
    }
    if (file.root.ends_with("://")) file.root.clear();
  }

  void RefuseIdleGrouping() const {
    const Options& options = context_.options;
    const auto is_divided = [](const LabelFile& file) {
      return !file.split || file.split == dataset::Split::kTrain;
    };
    if (!NamesGroupColumn(options) || std::ranges::any_of(source().files, is_divided)) return;
    throw Error(ErrorKind::kUsage,
                "--group-by names a label file's column, but {} is not one; use --group-by-path",
                Printable(options.source));
  }

  // ImageNet's validation labels are passed round as numbers in at least two different orders.
  void RefuseNumberedLabels() const {
    const std::set<std::string>& numbers = numbered_.labels;
    if (numbers.empty() || source().folders.empty()) return;
    const FolderSource& main = source().folders[0];
    if (main.split != dataset::Split::kTrain || main.split_folders) return;
    const auto is_class = [&](const std::string& number) {
      return HoldsAnything(context_.storage, main.root + number + "/");
    };
    constexpr std::size_t kNumbersTried = 20;
    const auto last = std::next(numbers.begin(), std::min(numbers.size(), kNumbersTried));
    if (std::any_of(numbers.begin(), last, is_class)) return;
    throw Error(ErrorKind::kData,
                "{} labels images with numbers such as {}, but no class folder in {} is called so; "
                "give a label file with the folders' names",
                Printable(numbered_.path), *numbers.begin(), Printable(main.root));
  }

  Context& context_;
  struct {
    std::string path;
    std::set<std::string> labels;
  } numbered_;  // A file whose labels are all numbers.
};

}  // namespace

extern const Kind kLabelFiles = {
    .singular = "a label file",
    .plural = "label files",
    .flags = {"root", "validation_root", "test_root", "path_column", "label_column", "split_column",
              "encoding", "delimiter", "label_separator", "confidence_column", "min_confidence",
              "uncertain", "negatives", "keep_columns", "unlabelled", "layout"},
    .may_lie_in_archives = true,
    .open = OpenDriver<LabelDriver>,
    .list = LabelDriver::List};

}  // namespace shardline::source
