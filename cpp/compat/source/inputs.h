#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "shardline/base/error.h"
#include "shardline/base/text/text.h"
#include "shardline/dataset/foreign/record_file.h"
#include "shardline/source/labels/label_file.h"

namespace shardline::source {

struct Input {
  std::string path;
  std::optional<dataset::Split> split = {};
  std::optional<storage::ObjectInfo> file = {};
  std::vector<storage::ObjectInfo> records = {};
  std::vector<std::string> roots = {};
};

inline std::vector<Input> FindInputs(storage::Storage& storage, const Options& options) {
  if (options.source.empty()) {
    throw Error(ErrorKind::kUsage, "the source is empty; name class folders or a label file");
  }
  std::vector<Input> inputs = {{options.source}};
  if (!options.validation.empty()) {
    inputs.push_back({options.validation, dataset::Split::kValidation});
  }
  if (!options.test.empty()) inputs.push_back({options.test, dataset::Split::kTest});
  if (inputs.size() > 1) inputs[0].split = dataset::Split::kTrain;

  for (Input& input : inputs) {
    if (std::ranges::count(inputs, input.path, &Input::path) > 1) {
      throw Error(ErrorKind::kData, "{} is given twice, which puts its images in two splits",
                  Printable(input.path));
    }
    const std::optional<storage::ObjectInfo> file = storage.Stat(input.path);
    if (!file || dataset::HoldsRecords(storage, *file)) {
      input.records = file ? std::vector{*file} : dataset::FindRecordFiles(storage, input.path);
      continue;
    }
    RefuseIfNoLabelFile(input.path);
    input.file = file;
    input.roots = LikelyRoots({.object = *file, .split = input.split}, options);
  }
  return inputs;
}

}  // namespace shardline::source
