#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <vector>

namespace shardline::audit {

class DisjointSets {
 public:
  explicit DisjointSets(std::size_t count) : parents_(count) {
    std::iota(parents_.begin(), parents_.end(), 0);
  }

  // The set's least member.
  std::uint32_t Find(std::uint32_t member) {
    while (parents_[member] != member) member = parents_[member] = parents_[parents_[member]];
    return member;
  }

  void Join(std::uint32_t a, std::uint32_t b) {
    const std::uint32_t first = Find(a);
    const std::uint32_t second = Find(b);
    parents_[std::max(first, second)] = std::min(first, second);
  }

 private:
  std::vector<std::uint32_t> parents_;
};

}  // namespace shardline::audit
