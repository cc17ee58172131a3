#include "shardline/source/labels/census.h"

#include <algorithm>
#include <map>
#include <utility>

#include "shardline/base/error.h"
#include "shardline/base/hash.h"
#include "shardline/base/text.h"
#include "shardline/source/labels/locate.h"
#include "shardline/source/labels/rows.h"
#include "shardline/source/names.h"

namespace shardline::source {
namespace {

void RefuseWebAddress(const RowReader& reader, const Row& row) {
  const std::string_view scheme = storage::Scheme(row.path);
  if (scheme.empty() || scheme == "gs" || scheme == "file") return;
  throw reader.lines().Problem(
      row.line, fmt::format("{} is neither a file nor in Cloud Storage; copy the images to a "
                            "folder or a gs:// bucket first",
                            row.path));
}

// Labels that were probably not meant as classes of their own.
void NoteOddClasses(std::string_view name, LabelSummary& summary) {
  const auto is_list = [](const std::string& label) {
    return label.find_first_of("|;") != std::string::npos;
  };
  if (const auto list = std::ranges::find_if(summary.classes, is_list);
      list != summary.classes.end()) {
    summary.notes.push_back(
        fmt::format("'{}' in {} is read as one class; if it is several, pass --label-separator",
                    Printable(*list), name));
  }
  std::map<std::string, std::string_view> spellings;
  for (const std::string& label : summary.classes) {
    const auto [other, is_new] = spellings.emplace(AsciiLower(label), label);
    if (is_new) continue;
    summary.notes.push_back(fmt::format("'{}' and '{}' in {} are read as two classes",
                                        Printable(other->second), Printable(label), name));
    break;
  }
}

}  // namespace

LabelSummary Census::Take(storage::Storage& storage, const LabelFile& file,
                          const Options& options) {
  constexpr std::size_t kMostClasses = 10'000;
  const auto reader = RowReader::Open(storage, file.object, OptionsFor(file, options));
  LabelSummary summary{.description = Printable(reader->Description())};
  const std::string file_name = Printable(storage::NameOf(file.object.path));
  const bool declared = options.multi_label || !options.label_separator.empty();
  for (Row row; reader->Next(row);) {
    RefuseWebAddress(*reader, row);
    const Reference reference = ResolvePath(file.root, row.path);
    const std::string_view name = std::string_view(reference.path).substr(reference.root_size);
    on_disk_ &= IsOnDisk(reference.path);
    if (row.labels.size() > 1 && !row.label_list && !declared && !summary.multi_label) {
      summary.notes.push_back(fmt::format(
          "line {} of {} gives one image {} labels, which makes the dataset multi-label", row.line,
          file_name, row.labels.size()));
    }
    summary.multi_label |= row.label_list || row.labels.size() > 1;
    summary.holds_out |= row.split && row.split != dataset::Split::kTrain;
    summary.in_split_folders = summary.in_split_folders && SplitCalled(FirstFolder(name));
    if (summary.classes.size() < kMostClasses) {
      summary.classes.insert(row.labels.begin(), row.labels.end());
    }
    Sample(KeyOf(reference.path));
  }
  if (summary.classes.empty()) {
    throw Error(ErrorKind::kData,
                "{} labels no image (read as {}); add rows, or name the labels with --label-column",
                Printable(file.object.path), summary.description);
  }
  if (reader->lines().guessed_encoding()) {
    summary.notes.push_back(file_name +
                            " is not UTF-8 and was read as Windows-1252; --encoding names another");
  }
  NoteOddClasses(file_name, summary);
  return summary;
}

void Census::Sample(std::string key) {
  // Reservoir sampling: every row so far has the same chance.
  constexpr std::size_t kSampleSize = 20'000;
  if (++rows_ <= kSampleSize) return keys_.push_back(std::move(key));
  const std::uint64_t slot = ScaleHash(Hash({}, rows_), rows_);
  if (slot < kSampleSize) keys_[slot] = std::move(key);
}

std::vector<NameRange> Census::Divide(int ways) const {
  // Each part reads every row, so it must have enough of its own to find to be worth that.
  constexpr std::uint64_t kMostRows = 250'000;
  const std::uint64_t fewest_rows = on_disk_ ? kMostRows : 2'000;
  const std::uint64_t wanted = std::min<std::uint64_t>(std::max(ways, 1), rows_ / fewest_rows);
  return RangesBetween(keys_, std::max(wanted, (rows_ + kMostRows - 1) / kMostRows));
}

std::optional<std::string> FindRoot(storage::Storage& storage, const LabelFile& file,
                                    const Options& options, const std::vector<std::string>& roots) {
  constexpr std::size_t kRowsTried = 5;
  const auto reader = RowReader::Open(storage, file.object, OptionsFor(file, options));
  std::vector<std::string> paths;
  for (Row row; paths.size() < kRowsTried && reader->Next(row);) {
    RefuseWebAddress(*reader, row);
    paths.push_back(row.path);
  }
  for (const std::string& root : roots) {
    // One at a time: the first is nearly always there, and together they may span a huge folder.
    const auto is_there = [&](const std::string& path) {
      return Locate(storage, {ResolvePath(root, path)})[0].file.has_value();
    };
    if (std::ranges::any_of(paths, is_there)) return root;
  }
  return std::nullopt;
}

}  // namespace shardline::source
