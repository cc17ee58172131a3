#pragma once

// Finds copies among many pictures, in time and memory that grow in step with their number.

#include <cstdint>
#include <span>
#include <vector>

#include "shardline/audit/copies/alignment.h"
#include "shardline/audit/copies/signature.h"
#include "shardline/base/progress.h"

namespace shardline::audit {

struct Likeness {
  Signature signature;
  std::uint64_t bytes_hash = 0;
  bool blank = false;  // It then matches only the same bytes.
};

// The positions of pictures that are copies of one another, directly or through others.
using Copies = std::vector<std::uint32_t>;

// Groups of two or more, each in order, by their first member. `threads` changes nothing in it.
// With a sketch of each picture, copies must also agree exactly.
std::vector<Copies> FindCopies(std::span<const Likeness> pictures, int threads,
                               Progress* progress = nullptr, std::span<const Sketch> sketches = {});

}  // namespace shardline::audit
