#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "shardline/dataset/format/manifest.h"

namespace shardline::dataset {

// The files that tfds.builder_from_directory reads, as (name, content).
std::vector<std::pair<std::string_view, std::string>> TfdsFiles(const Manifest& manifest);

}  // namespace shardline::dataset
