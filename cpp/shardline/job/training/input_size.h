#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "shardline/base/json/json_fwd.h"
#include "shardline/options/values.h"

namespace shardline::job {

// The size of the images that a model takes.
struct InputSize {
  int height = 0;
  int width = height;

  bool operator==(const InputSize&) const = default;

  // The side of a square of the same area, which costs about as much to train on.
  int EquivalentSide() const;

  // 224, or 224x160. In JSON, a number or a pair.
  std::string ToText() const;
  Json ToJson() const;
  static InputSize FromJson(const Json& json);
};

// The halves of 640x480, or of a pair from Python or TOML.
std::optional<std::pair<std::string, std::string>> SplitSides(std::string_view text);

options::ValueType<InputSize> InputSizeValue(int least_side);

}  // namespace shardline::job
