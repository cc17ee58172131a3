#pragma once

// A SavedModel's variables: a file of tensors, and an index that says where each one lies.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace shardline::record {

struct BundledTensor {
  std::string key;
  std::vector<std::int64_t> shape;
  std::uint64_t offset = 0;
  std::uint64_t bytes = 0;
  bool holds_strings = false;  // As BundledStrings wrote them. Otherwise it holds float32.
};

std::string BundledStrings(const std::vector<std::string_view>& strings);

// With a checksum of each tensor. Throws kData for one that does not lie within `file`.
std::string BundleIndex(std::vector<BundledTensor> tensors, std::string_view file);

}  // namespace shardline::record
