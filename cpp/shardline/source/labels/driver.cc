// Label files, and those that other drivers find.

#include "shardline/source/driver.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "shardline/base/error.h"
#include "shardline/base/text/text.h"
#include "shardline/source/listing/lister.h"
#include "shardline/source/selection/names.h"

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
  if (!from_label_studio && !has("annotations") && !has("categories") && !has("images")) return;
  throw Error(ErrorKind::kData,
              "{} is {}, with no plain row for each image; docs/data/recipes.md has a few lines of "
              "Python that pack it",
              Printable(file.path),
              from_label_studio ? "a Label Studio export" : "COCO JSON, or like it");
}

class LabelDriver final : public Driver {
 public:
  explicit LabelDriver(Context& context) : context_(context) {}

  std::optional<std::string> Add(const Location& location) override {
    if (!location.file) return std::nullopt;
    RefuseIfNoLabelFile(location.path);
    LabelFile file{.object = *location.file, .split = location.split};
    const LabelSummary summary = Read(file);
    const auto is_number = [](const std::string& label) {
      return ParseUnsigned(label).has_value();
    };
    if (std::ranges::all_of(summary.classes, is_number)) {
      numbered_ = {location.path, summary.classes};
    }
    if (HoldsPythonRows(location.path)) return "rows from Python";
    return fmt::format("label file {} ({})", NameOf(file), summary.description);
  }

  bool empty() const override { return source().files.empty(); }

  void Finish() override {
    RefuseIdleGrouping();
    RefuseNumberedLabels();
  }

  Extent extent() const override { return {.most_entries = context_.labels.rows()}; }

  std::optional<Slice> NextSlice() override {
    std::optional<SortedRows> rows = context_.labels.Next(context_.ways);
    if (!rows) return std::nullopt;
    return Slice{ToJson(source()), std::move(rows->range), std::move(rows->block)};
  }

  static void List(storage::Storage& storage, const Options& options, const Slice& slice,
                   const std::function<void(Entry&&)>& emit) {
    const LabelSource source = LabelSourceFromJson(slice.source);
    // A part that a caller wrote may give only its range.
    if (slice.payload.empty()) return ListLabelled(storage, source, options, slice.range, emit);
    ListSortedRows(storage, source, slice.payload, emit);
  }

 private:
  const LabelSource& source() const { return context_.labels.source(); }

  static std::string NameOf(const LabelFile& file) {
    return Printable(storage::NameOf(file.object.path));
  }

  LabelSummary Read(LabelFile& file) {
    const Options& options = context_.options;
    // Beside class folders, a label file has labels of its own.
    if (context_.locations[0].file) file.layout = options.layout;
    if (NamesClasses(file.layout) && !options.label_column.empty()) {
      throw Error(ErrorKind::kUsage,
                  "--label-column and the {{class}} in --layout conflict; give one of them");
    }
    try {
      ChooseRoot(file);
      file.base = file.root;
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
    std::optional<std::string> root = FindRoot(context_.storage, file, options, roots);
    if (!root) {
      file.slash_is_root = true;
      root = FindRoot(context_.storage, file, options, roots);
      file.slash_is_root = root.has_value();
    }
    if (root && root != file.root) {
      context_.notes.push_back(
          fmt::format("the images of {} were found in {}", NameOf(file), Printable(*root)));
      file.root = *root;
    } else if ((!root || roots.size() == 1) && MissesBareNames(context_.storage, file, options)) {
      file.searched = {file.root};
    } else if (!root) {
      context_.notes.push_back(
          fmt::format("the first images of {} are not in {}; --root says where its paths start",
                      NameOf(file), Printable(file.root)));
    }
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
    const auto is_grouped = [&](const LabelFile& file) {
      return !OptionsFor(file, options).group_by.empty();
    };
    if (options.group_by.empty() || std::ranges::any_of(source().files, is_grouped)) return;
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
      return Lister(context_.storage, {.prefix = main.root + number + "/", .page_size = 1})
          .Next()
          .has_value();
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
              "uncertain", "negatives", "keep_columns", "layout"},
    .may_lie_in_archives = true,
    .open = OpenDriver<LabelDriver>,
    .list = LabelDriver::List};

}  // namespace shardline::source
