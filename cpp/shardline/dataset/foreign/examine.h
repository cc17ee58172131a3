#pragma once

// What `verify` and `inspect` do with TFRecord files that we did not write.

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "shardline/base/json/json_fwd.h"
#include "shardline/base/progress.h"
#include "shardline/dataset/verify.h"
#include "shardline/record/example.h"

namespace shardline::dataset {

struct KeyCounts {
  std::uint64_t records = 0;
  std::uint64_t fewest_values = 0;  // In one of those records.
  std::uint64_t most_values = 0;
};

struct Examination {
  std::uint64_t files = 0;
  std::uint64_t compressed_files = 0;
  std::uint64_t bytes = 0;
  std::uint64_t records = 0;
  std::uint64_t other_records = 0;  // Sound, but no tf.train.Example.
  std::uint64_t decoded = 0;
  std::map<std::pair<std::string, record::FeatureType>, KeyCounts> keys;
  std::vector<std::string> problems;  // The first in each damaged file, sorted.
};

// Reads every record. `options.decode` also decodes each value that starts like an image.
Examination Examine(storage::Storage& storage, const std::vector<storage::ObjectInfo>& files,
                    const VerifyOptions& options, Progress& progress);

Json ExaminationAsJson(const Examination& found);
std::string ExaminationAsText(const Examination& found);

}  // namespace shardline::dataset
