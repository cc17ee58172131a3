#pragma once

// Labelled images in TFRecord files that were written elsewhere.

#include <algorithm>
#include <functional>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "shardline/record/example.h"
#include "shardline/source/entry.h"
#include "shardline/source/options.h"
#include "shardline/storage/storage.h"

namespace shardline::source {

// Which features hold what. An empty key means that there is none.
struct RecordKeys {
  std::string image;
  std::string label;       // Numbers or names.
  std::string class_name;  // Names for those numbers.
  std::string name;
  std::string names_file;        // Otherwise TFDS's list of those names.
  bool one_hot = false;          // The label is a 0 or a 1 for each class.
  bool keeps_negatives = false;  // Such a label may then be all 0.

  auto Fields() {
    return std::tie(image, label, class_name, name, names_file, one_hot, keeps_negatives);
  }
};

// From the flags, the usual keys and the first record. Throws kUsage, listing the keys there are.
RecordKeys FindRecordKeys(storage::Storage& storage, const std::vector<storage::ObjectInfo>& files,
                          const Options& options);

struct RecordSource {
  storage::ObjectInfo file;
  std::string name;  // The file's, among the others.
  RecordKeys keys;
  std::optional<dataset::Split> split;

  auto Fields() { return std::tie(file, name, keys, split); }
};

// A source for each file. Without `split`, each goes where its name says, if that names a split.
std::vector<RecordSource> RecordSources(const std::vector<storage::ObjectInfo>& files,
                                        const RecordKeys& keys,
                                        std::optional<dataset::Split> split);

// Reads the whole file. Throws kData if it is damaged, since what follows the damage is unknown.
void ListRecords(storage::Storage& storage, const RecordSource& source,
                 const std::function<void(Entry&&)>& emit);

// The feature's numbers, if each is 0 or 1.
inline std::optional<std::vector<bool>> AsFlags(const record::Feature& feature) {
  std::vector<float> numbers = feature.floats;
  for (const std::int64_t number : feature.ints) numbers.push_back(static_cast<float>(number));
  if (std::ranges::any_of(numbers, [](float each) { return each != 0 && each != 1; }))
    return std::nullopt;
  return std::vector<bool>(numbers.begin(), numbers.end());
}

}  // namespace shardline::source
