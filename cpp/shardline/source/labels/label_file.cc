#include "shardline/source/labels/label_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>
#include <utility>

#include "shardline/base/error.h"
#include "shardline/base/text/text.h"
#include "shardline/dataset/describe.h"
#include "shardline/source/labels/matching/locate.h"
#include "shardline/source/labels/matching/search.h"
#include "shardline/source/listing/lister.h"
#include "shardline/source/listing/reading_stage.h"
#include "shardline/source/text/names.h"
#include "shardline/source/text/pattern.h"
#include "shardline/storage/paths/glob.h"
#include "shardline/storage/paths/path.h"

namespace shardline::source {
namespace {

void RefuseWebAddress(const RowReader& reader, const Row& row) {
  const std::string_view scheme = storage::Scheme(row.path);
  if (row.stored || scheme.empty() || scheme == "gs" || scheme == "file") return;
  throw reader.lines().Problem(
      row.line, fmt::format("{} is neither a file nor in Cloud Storage; copy the images to a "
                            "folder or a gs:// bucket first",
                            row.path));
}

std::unique_ptr<RowReader> OpenRows(storage::Storage& storage, const LabelFile& file,
                                    Options options) {
  options.layout = file.layout;  // Not every file need have one.
  return RowReader::Open(storage, file.object, options);
}

// A path that is nothing but slashes stays, so that none is empty.
void DropLeadingSlashes(Row& row) {
  const std::size_t start = row.path.find_first_not_of("/\\");
  if (start != std::string::npos) row.path.erase(0, start);
}

bool NextRow(RowReader& reader, const LabelFile& file, Row& row) {
  if (!reader.Next(row)) return false;
  RefuseWebAddress(reader, row);
  if (!row.split) row.split = file.named_split;
  if (file.slash_is_root) DropLeadingSlashes(row);
  return true;
}

std::vector<Row> FirstRows(storage::Storage& storage, const LabelFile& file, const Options& options,
                           std::size_t count) {
  const auto reader = OpenRows(storage, file, options);
  std::vector<Row> rows;
  for (Row row; rows.size() < count && NextRow(*reader, file, row);) rows.push_back(row);
  return rows;
}

bool IsUnderRoot(storage::Storage& storage, const std::string& root, const Row& row) {
  return !row.stored && Locate(storage, {ResolvePath(root, row.path)})[0].file;
}

constexpr std::size_t kRowsForRoot = 5;

std::optional<std::string> RootOfRows(storage::Storage& storage, const LabelFile& file,
                                      std::span<const Row> rows,
                                      const std::vector<std::string>& roots) {
  rows = rows.first(std::min(rows.size(), kRowsForRoot));
  const auto is_stored = [](const Row& row) { return row.stored.has_value(); };
  if (HoldsPythonRows(file.object.path) && std::ranges::all_of(rows, is_stored)) return roots[0];
  for (const std::string& root : roots) {
    // One at a time: the first is nearly always there, and together they may span a huge folder.
    const auto is_there = [&](const Row& row) { return IsUnderRoot(storage, root, row); };
    if (std::ranges::any_of(rows, is_there)) return root;
  }
  return std::nullopt;
}

// Whether a tenth or more of the rows that name a file have a bare name that is not in `root`.
bool MissesBareNames(storage::Storage& storage, const std::string& root, std::vector<Row> rows) {
  std::erase_if(rows, [](const Row& row) { return row.stored.has_value(); });
  const auto missed = std::ranges::count_if(rows, [&](const Row& row) {
    return row.path.find_first_of("/\\") == std::string::npos && !IsUnderRoot(storage, root, row);
  });
  return missed > 0 && missed * 10 >= std::ssize(rows);
}

constexpr std::size_t kMostClasses = 10'000;

void CountLabels(const LabelFile& file, const Row& row, LabelSummary& summary) {
  summary.labelled_rows += row.labels.empty() ? 0 : 1;
  summary.rows_in_fours += row.in_fours ? 1 : 0;
  if (summary.classes.size() >= kMostClasses) return;
  for (const std::string& label : row.labels) {
    LabelUse& use = summary.classes[label];
    if (use.rows++ > 0) continue;
    use.place = HoldsPythonRows(file.object.path)
                    ? fmt::format("row {}", row.line)
                    : fmt::format("{}, line {}", Printable(file.object.path), row.line);
  }
}

// Where competitions and ImageNet keep the images that a label file names without a folder.
std::vector<std::string> LikelyFolders(const LabelFile& file) {
  const std::string_view name = storage::NameOf(file.object.path);
  std::vector<std::string> folders = {std::string(name.substr(0, name.rfind('.')))};
  std::vector<std::string> words = {"train"};
  if (file.split == dataset::Split::kValidation) words = {"val", "valid", "validation"};
  if (file.split == dataset::Split::kTest) words = {"test"};
  for (const std::string& word : words) {
    folders.insert(folders.end(), {word, word + "_images", "ILSVRC2012_img_" + word,
                                   "ILSVRC/Data/CLS-LOC/" + word});
  }
  folders.emplace_back("images");
  return folders;
}

}  // namespace

void RefuseIfNoLabelFile(const std::string& path) {
  const std::string extension = " " + ExtensionOf(path) + " ";
  const auto among = [&](std::string_view all) { return all.find(extension) < all.size(); };
  const auto refusal = [&](std::string_view why) {
    return Error(ErrorKind::kUsage, "{} is {}", Printable(path), why);
  };
  if (HasImageExtension(path)) throw refusal("one image; give class folders or a label file");
  if (among(" zip tar tgz 7z rar gz bz2 xz zst ")) {
    throw refusal("neither a zip nor a tar file, or lies inside one; unpack it first");
  }
  if (among(" xls xlsx ods numbers ")) {
    throw refusal(
        "a spreadsheet; save it as CSV, or follow the Excel recipe in docs/data/recipes.md");
  }
  if (among(" parquet arrow "))
    throw refusal("a Parquet or Arrow table; docs/data/recipes.md shows how to pack its rows");
  if (UnreadFormatOf(path) || among(" npy npz h5 hdf5 mat pkl ")) {
    throw refusal(
        "not a label file; docs/data/recipes.md shows how to pack any images from Python");
  }
}

std::vector<storage::ObjectInfo> LabelFilesMatching(storage::Storage& storage,
                                                    const std::string& pattern) {
  if (!storage::HasWildcard(pattern)) return {};
  // Brackets may be part of a folder's name.
  if (HoldsAnything(storage, storage::AsFolder(pattern))) return {};
  std::vector<storage::ObjectInfo> files = storage::Glob(storage, pattern);
  std::erase_if(files, [](const storage::ObjectInfo& file) { return file.size == 0; });
  const auto is_table = [](const storage::ObjectInfo& file) {
    return IsOneOf(" csv tsv txt json jsonl ndjson ", ExtensionOf(file.path));
  };
  if (!std::ranges::all_of(files, is_table)) files.clear();
  return files;
}

std::vector<std::string> LikelyRoots(const LabelFile& file, const Options& options) {
  const bool is_main = !file.split || file.split == dataset::Split::kTrain;
  const std::string& own = is_main                                     ? options.root
                           : file.split == dataset::Split::kValidation ? options.validation_root
                                                                       : options.test_root;
  if (!own.empty()) return {storage::AsFolder(own)};
  std::vector<std::string> bases;
  if (!options.root.empty()) bases.push_back(storage::AsFolder(options.root));
  bases.emplace_back(storage::FolderOf(file.object.path));
  // Beside the main source, unless that is a whole bucket.
  const std::string_view beside = storage::FolderOf(options.source);
  if (!beside.ends_with("://") && beside != bases.back()) bases.emplace_back(beside);

  std::vector<std::string> roots;
  const auto add = [&](const std::string& root) {
    if (std::ranges::find(roots, root) == roots.end()) roots.push_back(root);
  };
  const std::vector<std::string> folders = LikelyFolders(file);
  for (const std::string& base : bases) {
    if (base != beside || base == storage::FolderOf(file.object.path) || roots.empty()) add(base);
    for (const std::string& folder : folders) add(base + folder + "/");
  }
  return roots;
}

std::optional<std::string> FindRoot(storage::Storage& storage, const LabelFile& file,
                                    const Options& options, const std::vector<std::string>& roots) {
  return RootOfRows(storage, file, FirstRows(storage, file, options, kRowsForRoot), roots);
}

void SettleRoot(storage::Storage& storage, LabelFile& file, const Options& options,
                const std::vector<std::string>& roots) {
  constexpr std::size_t kRowsTried = 20;
  std::vector<Row> rows = FirstRows(storage, file, options, kRowsTried);
  std::optional<std::string> root = RootOfRows(storage, file, rows, roots);
  if (!root) {
    std::vector<Row> relative = rows;
    std::ranges::for_each(relative, DropLeadingSlashes);
    if (relative != rows) root = RootOfRows(storage, file, relative, roots);
    file.slash_is_root = root.has_value();
    if (root) rows = std::move(relative);
  }
  file.root = root.value_or(roots[0]);
  file.misses_root = !root;
  if ((!root || roots.size() == 1) && MissesBareNames(storage, file.root, std::move(rows))) {
    file.searched = {file.root};
  }
}

std::vector<storage::ObjectInfo> TablesIn(storage::Storage& storage, const std::string& folder) {
  constexpr std::size_t kMostTables = 12;
  constexpr int kMostSeen = 100'000;
  std::vector<storage::ObjectInfo> tables;
  Lister lister(storage, {.prefix = folder, .recursive = false});
  for (int seen = 0; seen < kMostSeen && tables.size() <= kMostTables; ++seen) {
    const std::optional<Found> found = lister.Next();
    if (!found) break;
    const std::string name = AsciiLower(storage::NameOf(found->object.path));
    const std::string type = ExtensionOf(name);
    const bool is_table = type == "csv" || type == "tsv" || type == "txt" || type == "jsonl";
    // A competition's sample of an answer labels every image, with nonsense.
    const bool is_sample = name.find("submission") != std::string::npos;
    if (is_table && !is_sample && !found->oddity && !IsHidden(name))
      tables.push_back(found->object);
  }
  if (tables.size() > kMostTables) tables.clear();
  return tables;
}

std::optional<storage::ObjectInfo> FindMetadata(storage::Storage& storage,
                                                const std::string& folder) {
  Lister lister(storage, {.prefix = folder + "metadata.", .recursive = false});
  while (const std::optional<Found> found = lister.Next()) {
    const storage::ObjectInfo& file = found->object;
    const std::string_view name = storage::NameOf(file.path);
    if (found->oddity || (name != "metadata.csv" && name != "metadata.jsonl")) continue;
    // Other tools use these names too, for files that are not ours to judge.
    constexpr std::uint64_t kBytesRead = 4096;
    std::string start = storage.Read({file.path, file.version, 0, kBytesRead}).get();
    std::erase(start, '\0');
    if (AsciiLower(start).find("file_name") != std::string::npos) return file;
  }
  return std::nullopt;
}

void LabelSummary::AddLabelsOf(const LabelSummary& other) {
  for (const auto& [label, use] : other.classes) {
    if (classes.size() >= kMostClasses) break;
    classes.try_emplace(label, LabelUse{.place = use.place}).first->second.rows += use.rows;
  }
  if (label_heading.empty()) label_heading = other.label_heading;
  multi_label |= other.multi_label;
  labelled_rows += other.labelled_rows;
  rows_in_fours += other.rows_in_fours;
  dataset::AddTally(repeated_subjects, other.repeated_subjects);
  for (const auto& [heading, splits] : other.unread_splits) {
    unread_splits[heading].insert(splits.begin(), splits.end());
  }
}

LabelSummary ScanLabelFile(storage::Storage& storage, const LabelFile& file, const Options& options,
                           const std::function<void(const std::string&, const Row&)>& visit,
                           Progress* progress) {
  const auto reader = OpenRows(storage, file, options);
  LabelSummary summary{.description = Printable(reader->Description())};
  const std::string file_name = Printable(storage::NameOf(file.object.path));
  const bool declared = options.multi_label || !options.label_separator.empty();
  ForeignPaths foreign(storage, file);
  std::string first_foreign;
  bool all_foreign = true;
  std::optional<ImageSearch> search;
  if (!file.searched.empty()) search.emplace(storage, file, progress);
  ReadingStage stage(progress, "Reading " + file_name, file.object.size);
  std::uint64_t bytes_shown = 0;
  std::uint64_t rows = 0;
  std::uint64_t negatives = 0;
  std::uint64_t rows_with_several = 0;
  std::uint64_t first_with_several = 0;
  bool has_lists = false;
  for (Row row; rows++ < file.most_rows && NextRow(*reader, file, row);) {
    const std::uint64_t bytes_read = reader->lines().bytes_read();
    stage.Advance(bytes_read - std::exchange(bytes_shown, bytes_read));
    negatives += row.negative ? 1 : 0;
    const Reference reference = ResolvePath(file.root, row.path);
    const std::string_view name = std::string_view(reference.path).substr(reference.root_size);
    if (row.labels.size() > 1 && !row.label_list && rows_with_several++ == 0) {
      first_with_several = row.line;
    }
    has_lists |= row.label_list;
    summary.multi_label |= row.label_list || row.labels.size() > 1;
    summary.in_split_folders = summary.in_split_folders && SplitCalled(FirstFolder(name));
    CountLabels(file, row, summary);
    const bool is_foreign = !row.stored && foreign.Holds(row.path);
    all_foreign = all_foreign && is_foreign;
    if (is_foreign && first_foreign.empty()) first_foreign = row.path;
    if (is_foreign && !search) search.emplace(storage, file, nullptr);
    if (is_foreign || !file.searched.empty()) {
      search->Add(row, is_foreign);
    } else {
      visit(KeyOf(reference.path), row);
    }
  }
  stage.Finish();
  if (summary.classes.empty() && !NamesClasses(file.layout)) {
    throw Error(ErrorKind::kData,
                "{} labels no image (read as {}); add rows, or name the labels with --label-column",
                Printable(file.object.path), summary.description)
        .With(LayoutsForLists());
  }
  if (rows_with_several > 0 && !has_lists && !declared) {
    const std::string fact =
        fmt::format("line {} of {} gives one image several labels", first_with_several, file_name);
    // So few may come from a stray comma, and would change what kind of model is trained.
    constexpr std::uint64_t kRare = 50;
    if (reader->TakesAllCells() && rows_with_several * kRare < summary.labelled_rows &&
        !options.as_read) {
      throw Error(ErrorKind::kData,
                  "{}, but hardly any other line does ({} in {}). Keep one label in each, or pass "
                  "--multi-label",
                  fact, FormatCount(rows_with_several), FormatCount(summary.labelled_rows))
          .With({Giving("multi_label", "true", "a multi-label dataset")});
    }
    summary.notes.push_back(fact + ", which makes the dataset multi-label");
  }
  if (search) {
    const std::uint64_t found = search->Finish(
        [&](const Row& row) { visit(KeyOf(ResolvePath(file.root, row.path).path), row); });
    const std::string folders = Printable(fmt::format("{}", fmt::join(search->roots(), " and ")));
    if (found == 0 && all_foreign) {
      throw Error(ErrorKind::kData,
                  "none of the images that {} names, such as '{}', is under {}; say where they "
                  "are with --root",
                  file_name, Printable(first_foreign), folders)
          .With(RootsNearby(storage, file, first_foreign));
    }
    if (found > 0) {
      summary.notes.insert(
          summary.notes.begin(),
          fmt::format("the images of {} were found by name under {}", file_name, folders));
    }
  }
  if (negatives > 0 && !summary.multi_label && !declared && options.negatives.empty()) {
    summary.notes.push_back(fmt::format(
        "{} of {} mark no class as present; --negatives keep keeps images that get no label",
        Counted(negatives, "row"), file_name));
  }
  if (const std::set<std::string>& names = reader->left_out(); !names.empty()) {
    summary.notes.push_back(
        fmt::format("columns of {} that are left out: {}; --keep-columns carries them", file_name,
                    dataset::ListNames({names.begin(), names.end()})));
  }
  summary.label_heading = reader->label_heading();
  summary.unread_splits = reader->unread_splits();
  summary.repeated_subjects = reader->RepeatedSubjects();
  return summary;
}

}  // namespace shardline::source
