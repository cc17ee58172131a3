#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "shardline/record/example.h"

namespace shardline::source {

// The feature's numbers, if each is 0 or 1.
inline std::optional<std::vector<bool>> AsFlags(const record::Feature& feature) {
  std::vector<float> numbers = record::FloatsOf(feature);
  for (const std::int64_t number : feature.ints) numbers.push_back(static_cast<float>(number));
  if (std::ranges::any_of(numbers, [](float each) { return each != 0 && each != 1; }))
    return std::nullopt;
  return std::vector<bool>(numbers.begin(), numbers.end());
}

}  // namespace shardline::source
