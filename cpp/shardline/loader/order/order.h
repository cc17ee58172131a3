#pragma once

// What one host reads in an epoch, and the order in which it hands the records on. That follows
// from the manifest and the key alone, never from timing, threads or storage.

#include <cstdint>
#include <memory>
#include <vector>

#include "shardline/dataset/format/manifest.h"

namespace shardline::loader {

// The first part of the key of each of the loader's random streams. The values decide the
// batches, so they never change.
enum Stream : std::uint16_t {
  kShardStream = 1,
  kBlockStream,
  kWindowStream,
  kSampleStream,
  kTurnStream,
  kLaneStream,
  kRoundStream,
  kCropStream = 0xa06,
  kPolicyStream,
  kEraseStream,
};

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

inline constexpr std::uint64_t kBlockBytes = 4 << 20;
inline constexpr std::uint64_t kWindowBytes = 128 << 20;

inline std::uint64_t DivideUp(std::uint64_t a, std::uint64_t b) { return (a + b - 1) / b; }

// One appearance of a record.
struct Draw {
  std::int64_t id = 0;
  std::uint64_t repeat = 0;
};

// A record that is read by itself and stays in memory, so that its repeats can lie far apart.
struct Resident {
  std::int64_t id = 0;
  bool stays = false;  // Whether a later window draws it too.
};

// Blocks that are in memory together and whose records are mixed: about 128 MB.
struct Window {
  std::vector<Block> blocks;  // They may take in records that are not drawn.
  std::uint64_t draws = 0;
  std::vector<Resident> residents = {};
};

class EpochOrder {
 public:
  explicit EpochOrder(const dataset::SplitInfo& split);
  virtual ~EpochOrder() = default;

  const std::vector<Window>& windows() const { return windows_; }

  // Made on demand: an epoch's would not fit in memory.
  virtual std::vector<Draw> Draws(std::size_t window) const = 0;

  std::int64_t FirstId(const Block& block) const;
  Block BlockOf(std::int64_t id) const;                 // Of that record alone.
  std::uint64_t RecordsFrom(const Block& block) const;  // To the end of its shard.

 protected:
  void Add(Window window) { windows_.push_back(std::move(window)); }

 private:
  std::vector<std::int64_t> first_ids_;  // Of each shard, and then the count of all.
  std::vector<Window> windows_;
};

// This host's equal share of a whole split's epoch, in the static order.
std::shared_ptr<const EpochOrder> OrderWholeSplit(const dataset::SplitInfo& split,
                                                  const OrderKey& key);

}  // namespace shardline::loader
