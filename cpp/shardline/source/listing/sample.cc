#include "shardline/source/listing/sample.h"

#include <algorithm>

#include "shardline/base/hash.h"
#include "shardline/base/json/json.h"
#include "shardline/base/text/text.h"
#include "shardline/source/archives/names.h"
#include "shardline/source/selection/names.h"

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

Json SampledFilesToJson(const std::set<Sample::File>& files) {
  Json json = Json::array();
  for (const Sample::File& file : files) json.push_back(NamesToJson({file.name, file.path}));
  return json;
}

std::set<Sample::File> SampledFilesFromJson(const Json& json) {
  std::set<Sample::File> files;
  for (const Json& file : json) {
    const std::vector<std::string> names = NamesFromJson(file);
    KeepFile(files, names.at(0), names.at(1));
  }
  return files;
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

Json Sample::ToJson() const {
  Json json = Json::array();
  for (const auto& [hash, image] : images_) {
    json.push_back(Json::array({EscapeBytes(image.name), NamesToJson(image.labels)}));
  }
  return {{"images", json},
          {"archives", SampledFilesToJson(archives_)},
          {"label_files", SampledFilesToJson(label_files_)}};
}

Sample Sample::FromJson(const Json& json) {
  Sample sample;
  sample.archives_ = SampledFilesFromJson(json.at("archives"));
  sample.label_files_ = SampledFilesFromJson(json.at("label_files"));
  for (const Json& image : json.at("images")) {
    sample.Add(UnescapeBytes(image.at(0).get<std::string>()), NamesFromJson(image.at(1)));
  }
  return sample;
}

}  // namespace shardline::source
