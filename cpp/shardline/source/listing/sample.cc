#include "shardline/source/listing/sample.h"

#include <algorithm>

#include "shardline/base/hash.h"
#include "shardline/base/text/text.h"
#include "shardline/source/listing/archive_names.h"
#include "shardline/source/text/names.h"

namespace shardline::source {
namespace {

void KeepFile(std::set<Sample::File>& files, const std::string& name, const std::string& path) {
  constexpr std::size_t kMostFiles = 64;
  files.insert({static_cast<std::size_t>(std::ranges::count(name, '/')), name, path});
  if (files.size() > kMostFiles) files.erase(std::prev(files.end()));
}

bool MayHoldLabelsByName(const std::string& name) {
  constexpr std::string_view kExtensions = " csv tsv json jsonl xml xls xlsx parquet mat ";
  const std::string extension = ExtensionOf(name);
  if (extension == "txt") return AsciiLower(name).find("label") != std::string::npos;
  return kExtensions.find(" " + extension + " ") != std::string_view::npos;
}

}  // namespace

void Sample::Add(const Entry& entry) {
  if (entry.from_later_source) return;
  if (entry.kind == EntryKind::kImage || entry.reason == "unlabelled")
    Add(entry.name, entry.labels);
  // The parts of an archive have no known extension, so in a class they pass for images.
  const bool is_other = entry.reason == "not_an_image";
  if (!is_other && (entry.kind != EntryKind::kImage || HasImageExtension(entry.name))) return;
  if (is_other && MayHoldLabelsByName(entry.name)) {
    KeepFile(label_files_, entry.name, entry.path);
  } else if (NamesSomeArchive(entry.name)) {
    KeepFile(archives_, entry.name, is_other ? entry.path : "");
  }
}

void Sample::Add(const std::string& name, const std::vector<std::string>& labels) {
  const std::uint64_t hash = Hash(name);
  if (!is_whole() && hash > images_.rbegin()->first) return;
  const Image image{name, labels};
  Image& kept = images_.try_emplace(hash, image).first->second;
  kept = std::min(kept, image);  // Records may share a name.
  if (images_.size() > kSize) images_.erase(std::prev(images_.end()));
}

void Sample::Merge(const Sample& other) {
  for (const auto& [hash, image] : other.images_) Add(image.name, image.labels);
  for (const File& file : other.archives_) KeepFile(archives_, file.name, file.path);
  for (const File& file : other.label_files_) KeepFile(label_files_, file.name, file.path);
}

std::vector<Sample::Image> Sample::images() const {
  std::vector<Image> images;
  images.reserve(images_.size());
  for (const auto& [hash, image] : images_) images.push_back(image);
  return images;
}

}  // namespace shardline::source
