#include "shardline/dataset/format/tfds.h"

#include "shardline/base/json/json.h"
#include "shardline/base/text/text.h"

namespace shardline::dataset {
namespace {

// These files are protocol buffers in JSON form, where a 64-bit number is a string.

Json TfdsFeature(std::string_view python_class, const char* kind, Json settings) {
  return {{"pythonClassName", fmt::format("tensorflow_datasets.core.features.{}", python_class)},
          {kind, std::move(settings)}};
}

Json TfdsFeatures(const Manifest& manifest) {
  const Json image = TfdsFeature(
      "image_feature.Image", "image",
      {{"shape", {{"dimensions", Json::array({"-1", "-1", "3"})}}}, {"dtype", "uint8"}});
  Json label = TfdsFeature("class_label_feature.ClassLabel", "classLabel",
                           {{"numClasses", std::to_string(manifest.classes.size())}});
  if (manifest.multi_label) {
    label = TfdsFeature("sequence_feature.Sequence", "sequence",
                        {{"feature", label}, {"length", "-1"}});
  }
  const Json filename = TfdsFeature("text_feature.Text", "text", Json::object());
  return TfdsFeature(
      "features_dict.FeaturesDict", "featuresDict",
      {{"features",
        {{"image/encoded", image}, {"image/class/label", label}, {"image/filename", filename}}}});
}

Json TfdsInfo(const Manifest& manifest) {
  Json splits = Json::array();
  for (const Split split : manifest.Splits()) {
    const SplitInfo& info = manifest.splits[split];
    Json lengths = Json::array();
    for (const ShardInfo& shard : info.shards) lengths.push_back(std::to_string(shard.records));
    splits.push_back({{"name", SplitName(split)},
                      {"numBytes", std::to_string(info.Bytes())},
                      {"shardLengths", lengths},
                      {"filepathTemplate", "{SPLIT}-{SHARD_X_OF_Y}.{FILEFORMAT}"}});
  }
  return {{"name", "shardline_dataset"},
          {"version", "1.0.0"},
          {"fileFormat", "tfrecord"},
          {"supervisedKeys", {{"input", "image/encoded"}, {"output", "image/class/label"}}},
          {"splits", splits}};
}

// TFDS reads UTF-8 and strips each line, which could merge two names or drop one.
std::string TfdsLabel(std::string_view name) {
  std::string label = Printable(EscapeBytes(name));
  if (label.ends_with(' ')) label.replace(label.size() - 1, 1, "\\x20");
  if (label.starts_with(' ')) label.replace(0, 1, "\\x20");
  return label;
}

}  // namespace

std::vector<std::pair<std::string_view, std::string>> TfdsFiles(const Manifest& manifest) {
  std::string labels;
  for (const std::string& name : manifest.classes) labels += TfdsLabel(name) + "\n";
  return {{kTfdsInfoFile, PrettyJson(TfdsInfo(manifest))},
          {kTfdsFeaturesFile, PrettyJson(TfdsFeatures(manifest))},
          {kTfdsLabelsFile, labels}};
}

}  // namespace shardline::dataset
