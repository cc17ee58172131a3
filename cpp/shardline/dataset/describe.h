#pragma once

// A dataset's summary, for programs and for people.

#include <string>
#include <vector>

#include "shardline/base/json/json_fwd.h"
#include "shardline/dataset/dataset.h"

namespace shardline::dataset {

Json DescribeAsJson(const Dataset& dataset);
std::string DescribeAsText(const Dataset& dataset);

// Classes that a split lacks.
std::vector<std::string> ClassWarnings(const Manifest& manifest);

// "cat, dog, emu and 17 more"
std::string ListNames(const std::vector<std::string>& names, std::size_t most_shown = 10);

// "3 truncated, 1 empty", the commonest first.
std::string ListTally(const Tally& tally);

}  // namespace shardline::dataset
