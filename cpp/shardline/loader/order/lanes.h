#pragma once

// The order of an epoch that is elastic, or is not simply the whole split.
//
// The epoch's tape is turned and cut into lanes. A lane is read in shuffled blocks, and mixed a
// round at a time. It fills the same slots of every global batch, and its order does not depend on
// who reads it, so hosts may share the lanes in any way. A host's window is some rounds of its
// lanes, and hands on a record from each lane in turn.

#include <cstdint>
#include <memory>
#include <vector>

#include "shardline/loader/options.h"
#include "shardline/loader/order/order.h"
#include "shardline/loader/order/selection.h"

namespace shardline::loader {

struct Lanes {
  std::vector<std::uint64_t> starts;  // Where each starts on the tape, and where the last ends.
  std::uint64_t most_on_a_host = 1;   // As many share a window's memory.
};

// The static order has a lane for each host. The elastic one has the greatest common divisor of
// kElasticHosts and the global batch size.
Lanes LanesOf(const Options& options, std::uint64_t draws);

// Where the `records` of a host's batch go, in the order that its lanes give them.
std::vector<std::size_t> SlotsInReadingOrder(const Options& options, std::size_t records);

std::shared_ptr<const EpochOrder> OrderByLanes(const dataset::SplitInfo& split, Tape tape,
                                               Lanes lanes, const OrderKey& key);

}  // namespace shardline::loader
