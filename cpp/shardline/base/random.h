#pragma once

#include <cstdint>
#include <initializer_list>
#include <utility>

#include "shardline/base/hash.h"

namespace shardline {

// A SplitMix64 stream that depends on its key alone. The standard library's distributions and
// std::shuffle differ between implementations, so we use neither.
class Random {
 public:
  Random(std::initializer_list<std::uint64_t> key) {
    for (const std::uint64_t part : key) state_ = Next() ^ part;
  }

  std::uint64_t Next() {
    std::uint64_t z = state_ += 0x9e3779b97f4a7c15;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
    z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
    return z ^ (z >> 31);
  }

  // In [0, count).
  std::uint64_t Below(std::uint64_t count) { return ScaleHash(Next(), count); }

  // In [low, high).
  double Uniform(double low, double high) {
    return low + ((high - low) * static_cast<double>(Next() >> 11) * 0x1p-53);
  }

  template <typename Container>
  void Shuffle(Container& items) {
    for (std::size_t n = items.size(); n > 1; --n) std::swap(items[n - 1], items[Below(n)]);
  }

 private:
  std::uint64_t state_ = 0;
};

}  // namespace shardline
