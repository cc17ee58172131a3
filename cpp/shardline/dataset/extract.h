#pragma once

#include <cstdint>
#include <string>

#include "shardline/base/progress.h"
#include "shardline/dataset/dataset.h"

namespace shardline::dataset {

// Writes each image to FOLDER/SPLIT/CLASS/NAME, once for each of its labels, and returns the number
// of files. `folder` must be new or empty, so that no link leads out of it. Names are made safe and
// distinct.
std::uint64_t Extract(storage::Storage& storage, const Dataset& dataset, const std::string& folder,
                      Progress& progress);

}  // namespace shardline::dataset
