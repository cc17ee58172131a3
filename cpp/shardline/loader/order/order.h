#pragma once

// The static order of a whole split's epoch. It follows from the manifest and the key alone, never
// from timing, threads, batch size or storage.

#include <cstdint>
#include <vector>

#include "shardline/dataset/format/manifest.h"

namespace shardline::loader {

// kStatic gives each host an order of its own. kElastic gives the same global batches on any number
// of hosts that divides kElasticHosts.
enum class Order : std::uint8_t { kStatic, kElastic };

inline constexpr int kElasticHosts = 64;

struct OrderKey {
  bool shuffle = false;  // If not, the order is the stored one.
  std::uint64_t seed = 0;
  std::uint64_t epoch = 0;
  std::uint64_t host = 0;
  std::uint64_t hosts = 1;
};

// Neighbouring records of one shard, fetched in one read of about 4 MB.
struct Block {
  std::uint32_t shard = 0;
  std::uint32_t count = 0;
  std::uint64_t first = 0;  // Within the shard.
};

// Blocks that are in memory together and whose records are mixed: about 128 MB.
struct Window {
  std::vector<Block> blocks;
  std::uint64_t records = 0;
};

// This host's equal share of the epoch.
std::vector<Window> PlanEpoch(const dataset::SplitInfo& split, const OrderKey& key);

// The order in which a window's records leave it, as places in its blocks laid end to end.
std::vector<std::uint32_t> MixWindow(const Window& window, std::size_t number, const OrderKey& key);

// The same on every host: those with a record less pad instead.
std::uint64_t StepsPerEpoch(std::uint64_t records, std::uint64_t batch_size, std::uint64_t hosts);

}  // namespace shardline::loader
