#include "shardline/source/listing/sample.h"

#include <algorithm>

#include "shardline/base/hash.h"
#include "shardline/base/json/json.h"

namespace shardline::source {

void Sample::Add(const Entry& entry) {
  if (entry.kind == EntryKind::kImage || entry.reason == "unlabelled")
    Add(entry.name, entry.labels);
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
  return json;
}

Sample Sample::FromJson(const Json& json) {
  Sample sample;
  for (const Json& image : json) {
    sample.Add(UnescapeBytes(image.at(0).get<std::string>()), NamesFromJson(image.at(1)));
  }
  return sample;
}

}  // namespace shardline::source
