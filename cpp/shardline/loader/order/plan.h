#pragma once

// What one host reads in an epoch, and the order in which it hands the records on.

#include <cstdint>
#include <memory>
#include <vector>

#include "shardline/dataset/format/manifest.h"
#include "shardline/loader/order/order.h"

namespace shardline::loader {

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

class Plan {
 public:
  struct Window {
    std::vector<Block> blocks;  // They may take in records that are not drawn.
    std::uint64_t draws = 0;
    std::vector<Resident> residents = {};
  };

  explicit Plan(const dataset::SplitInfo& split);
  virtual ~Plan() = default;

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

// The order of order.h.
std::shared_ptr<const Plan> PlanWholeSplit(const dataset::SplitInfo& split, const OrderKey& key);

}  // namespace shardline::loader
