#include "shardline/source/labels/label_file.h"

#include <algorithm>
#include <map>
#include <utility>

#include "shardline/base/error.h"
#include "shardline/base/text.h"
#include "shardline/source/labels/locate.h"
#include "shardline/source/lister.h"
#include "shardline/source/names.h"
#include "shardline/storage/path.h"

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

Options OptionsFor(const LabelFile& file, Options options) {
  if (file.split && file.split != dataset::Split::kTrain) options.group_by.clear();
  return options;
}

void RefuseIfNoLabelFile(const std::string& path) {
  const std::string extension = " " + ExtensionOf(path) + " ";
  const auto among = [&](std::string_view all) { return all.find(extension) < all.size(); };
  const auto refusal = [&](std::string_view why) {
    return Error(ErrorKind::kUsage, "{} is {}", Printable(path), why);
  };
  if (HasImageExtension(path)) throw refusal("one image; give class folders or a label file");
  if (among(" zip tar tgz 7z rar gz bz2 xz zst ")) throw refusal("an archive; unpack it first");
  if (among(" xls xlsx ods numbers parquet ")) throw refusal("not text; save it as CSV first");
}

std::vector<std::string> LikelyRoots(const LabelFile& file, const Options& options) {
  const bool is_main = file.object.path == options.source;
  const std::string& own = is_main                                     ? options.root
                           : file.split == dataset::Split::kValidation ? options.validation_root
                                                                       : options.test_root;
  if (!own.empty()) return {storage::AsFolder(own)};
  std::vector<std::string> bases;
  if (!options.root.empty()) bases.push_back(storage::AsFolder(options.root));
  bases.emplace_back(storage::FolderOf(file.object.path));
  // Beside the main source, unless that is a whole bucket.
  const std::string_view beside = storage::FolderOf(options.source);
  if (!beside.ends_with("://")) bases.emplace_back(beside);

  std::vector<std::string> roots;
  const auto add = [&](const std::string& root) {
    if (std::ranges::find(roots, root) == roots.end()) roots.push_back(root);
  };
  for (const std::string& base : bases) {
    if (base != beside || base == storage::FolderOf(file.object.path) || roots.empty()) add(base);
    for (const std::string& folder : LikelyFolders(file)) add(base + folder + "/");
  }
  return roots;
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

LabelSummary ScanLabelFile(storage::Storage& storage, const LabelFile& file, const Options& options,
                           const std::function<void(const std::string&, const Row&)>& visit) {
  constexpr std::size_t kMostClasses = 10'000;
  const auto reader = RowReader::Open(storage, file.object, OptionsFor(file, options));
  LabelSummary summary{.description = Printable(reader->Description())};
  const std::string file_name = Printable(storage::NameOf(file.object.path));
  const bool declared = options.multi_label || !options.label_separator.empty();
  for (Row row; reader->Next(row);) {
    RefuseWebAddress(*reader, row);
    const Reference reference = ResolvePath(file.root, row.path);
    const std::string_view name = std::string_view(reference.path).substr(reference.root_size);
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
    visit(KeyOf(reference.path), row);
  }
  if (summary.classes.empty()) {
    throw Error(ErrorKind::kData,
                "{} labels no image (read as {}); add rows, or name the labels with --label-column",
                Printable(file.object.path), summary.description);
  }
  reader->lines().NoteEncoding(summary.notes);
  NoteOddClasses(file_name, summary);
  return summary;
}

}  // namespace shardline::source
