#pragma once

#include <string>
#include <vector>

#include "shardline/base/progress.h"
#include "shardline/dataset/dataset.h"

namespace shardline::dataset {

struct VerifyOptions {
  bool decode = false;  // Decode every image too.
  int threads = 0;      // 0 for every usable core.
};

// Checks every byte against the manifest. Returns the first problem in each damaged file, with
// its offset; none when the dataset is sound. Throws kChanged if it was replaced.
std::vector<std::string> Verify(storage::Storage& storage, const Dataset& dataset,
                                const VerifyOptions& options, Progress& progress);

}  // namespace shardline::dataset
