#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace shardline::dataset {

enum class Split : std::uint8_t { kTrain, kValidation, kTest };

inline constexpr std::array kSplits = {Split::kTrain, Split::kValidation, Split::kTest};

// A value for each split.
template <typename T>
struct PerSplit {
  std::array<T, kSplits.size()> values = {};

  T& operator[](Split split) { return values[static_cast<std::size_t>(split)]; }
  const T& operator[](Split split) const { return values[static_cast<std::size_t>(split)]; }
  bool operator==(const PerSplit&) const = default;
};

inline std::string_view SplitName(Split split) {
  return PerSplit<std::string_view>{{"train", "validation", "test"}}[split];
}

inline std::optional<Split> FindSplit(std::string_view name) {
  for (const Split split : kSplits) {
    if (SplitName(split) == name) return split;
  }
  return std::nullopt;
}

}  // namespace shardline::dataset
