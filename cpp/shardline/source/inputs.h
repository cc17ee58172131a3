#pragma once

// The places that the options name, before anything in them is listed.

#include <optional>
#include <string>
#include <vector>

#include "shardline/dataset/split.h"
#include "shardline/source/options.h"
#include "shardline/storage/storage.h"

namespace shardline::source {

// SOURCE, --validation or --test.
struct Input {
  std::string path;
  std::optional<dataset::Split> split = {};
  std::optional<storage::ObjectInfo> file = {};   // A label file.
  std::vector<storage::ObjectInfo> records = {};  // TFRecord files. With neither, it is a folder.
  // Where a label file's images may be: first what the flags or the default say, then guesses.
  std::vector<std::string> roots = {};
};

// The main source comes first. The paths in `options` are canonical.
std::vector<Input> FindInputs(storage::Storage& storage, const Options& options);

// Hugging Face's metadata.csv or metadata.jsonl, if `folder` has one.
std::optional<storage::ObjectInfo> FindMetadata(storage::Storage& storage,
                                                const std::string& folder);

}  // namespace shardline::source
