// Label files, and those that other drivers find.

#include "shardline/source/driver.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "shardline/base/error.h"
#include "shardline/base/text.h"
#include "shardline/source/lister.h"

namespace shardline::source {
namespace {

class LabelDriver final : public Driver {
 public:
  explicit LabelDriver(Context& context) : context_(context) {}

  std::optional<std::string> Add(const Location& location) override {
    if (!location.file) return std::nullopt;
    RefuseIfNoLabelFile(location.path);
    LabelFile file{.object = *location.file, .split = location.split};
    file.base = file.root = ChooseRoot(file);
    const LabelSummary summary = context_.AddLabelFile(file);
    const auto is_number = [](const std::string& label) {
      return ParseUnsigned(label).has_value();
    };
    if (std::ranges::all_of(summary.classes, is_number)) {
      numbered_ = {location.path, summary.classes};
    }
    return fmt::format("label file {} ({})", NameOf(file), summary.description);
  }

  bool empty() const override { return source().files.empty(); }

  void Finish() override {
    RefuseIdleGrouping();
    RefuseNumberedLabels();
  }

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

  std::string ChooseRoot(const LabelFile& file) {
    const std::vector<std::string> roots = LikelyRoots(file, context_.options);
    const std::optional<std::string> root =
        FindRoot(context_.storage, file, context_.options, roots);
    if (!root) {
      context_.notes.push_back(
          fmt::format("the first images of {} are not in {}; --root says where its paths start",
                      NameOf(file), Printable(roots[0])));
    } else if (root != roots[0]) {
      context_.notes.push_back(
          fmt::format("the images of {} were found in {}", NameOf(file), Printable(*root)));
    }
    return root.value_or(roots[0]);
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
              "encoding", "delimiter", "label_separator"},
    .open = OpenDriver<LabelDriver>,
    .list = LabelDriver::List};

}  // namespace shardline::source
