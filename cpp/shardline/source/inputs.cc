#include "shardline/source/inputs.h"

#include <algorithm>
#include <string_view>

#include "shardline/base/error.h"
#include "shardline/base/text.h"
#include "shardline/dataset/foreign/record_file.h"
#include "shardline/source/names.h"
#include "shardline/source/walk.h"
#include "shardline/storage/path.h"

namespace shardline::source {
namespace {

using dataset::Split;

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

// Where competitions and ImageNet keep the images that a label file names without a folder.
std::vector<std::string> LikelyFolders(const Input& input) {
  const std::string_view name = storage::NameOf(input.path);
  std::vector<std::string> folders = {std::string(name.substr(0, name.rfind('.')))};
  std::vector<std::string> words = {"train"};
  if (input.split == Split::kValidation) words = {"val", "valid", "validation"};
  if (input.split == Split::kTest) words = {"test"};
  for (const std::string& word : words) {
    folders.insert(folders.end(), {word, word + "_images", "ILSVRC2012_img_" + word,
                                   "ILSVRC/Data/CLS-LOC/" + word});
  }
  folders.emplace_back("images");
  return folders;
}

std::vector<std::string> RootsFor(const Input& input, const Options& options) {
  const bool is_main = input.path == options.source;
  const std::string& own = is_main                             ? options.root
                           : input.split == Split::kValidation ? options.validation_root
                                                               : options.test_root;
  if (!own.empty()) return {storage::AsFolder(own)};
  std::vector<std::string> bases;
  if (!options.root.empty()) bases.push_back(storage::AsFolder(options.root));
  bases.emplace_back(storage::FolderOf(input.path));
  // Beside the main source, unless that is a whole bucket.
  const std::string_view beside = storage::FolderOf(options.source);
  if (!beside.ends_with("://")) bases.emplace_back(beside);

  std::vector<std::string> roots;
  const auto add = [&](const std::string& root) {
    if (std::ranges::find(roots, root) == roots.end()) roots.push_back(root);
  };
  for (const std::string& base : bases) {
    if (base != beside || base == storage::FolderOf(input.path) || roots.empty()) add(base);
    for (const std::string& folder : LikelyFolders(input)) add(base + folder + "/");
  }
  return roots;
}

}  // namespace

std::vector<Input> FindInputs(storage::Storage& storage, const Options& options) {
  if (options.source.empty()) {
    throw Error(ErrorKind::kUsage, "the source is empty; name class folders or a label file");
  }
  std::vector<Input> inputs = {{options.source}};
  if (!options.validation.empty()) inputs.push_back({options.validation, Split::kValidation});
  if (!options.test.empty()) inputs.push_back({options.test, Split::kTest});
  if (inputs.size() > 1) inputs[0].split = Split::kTrain;

  for (Input& input : inputs) {
    if (std::ranges::count(inputs, input.path, &Input::path) > 1) {
      throw Error(ErrorKind::kData,
                  "{} is given twice, which puts each of its images in two splits; to divide one "
                  "source, use --split",
                  Printable(input.path));
    }
    const std::optional<storage::ObjectInfo> file = storage.Stat(input.path);
    if (!file || dataset::HoldsRecords(storage, *file)) {
      input.records = file ? std::vector{*file} : dataset::FindRecordFiles(storage, input.path);
      continue;
    }
    input.file = file;
    RefuseIfNoLabelFile(input.path);
    input.roots = RootsFor(input, options);
  }
  return inputs;
}

std::optional<storage::ObjectInfo> FindMetadata(storage::Storage& storage,
                                                const std::string& folder) {
  if (!IsOnDisk(folder) &&
      !Walk(storage, {.prefix = folder + "metadata.", .page_size = 1}).Next()) {
    return std::nullopt;
  }
  for (const char* name : {"metadata.csv", "metadata.jsonl"}) {
    std::optional<storage::ObjectInfo> file = storage.Stat(folder + name);
    if (!file) continue;
    // Other tools use these names too, for files that are not ours to judge.
    constexpr std::uint64_t kBytesRead = 4096;
    std::string start = storage.Read({file->path, file->version, 0, kBytesRead}).get();
    std::erase(start, '\0');
    if (AsciiLower(start).find("file_name") != std::string::npos) return file;
  }
  return std::nullopt;
}

}  // namespace shardline::source
