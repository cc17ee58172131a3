#pragma once

#include <cstdint>
#include <future>
#include <map>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "shardline/dataset/dataset.h"
#include "shardline/loader/block_pool.h"
#include "shardline/loader/order.h"

namespace shardline::dataset {
class Reader;
}

namespace shardline::loader {

// A frame whose payload is not checked yet, and where it came from.
struct RawRecord {
  std::shared_ptr<const std::string> block;  // Keeps `frame` alive.
  std::string_view frame;
  const dataset::ShardInfo* shard = nullptr;
  std::uint64_t offset = 0;
  std::int64_t id = 0;
};

// One host's records for one epoch, in order. Holds a window, and fetches the next meanwhile.
// No record leaves a window before the dataset is known to have stood while that was read.
class EpochReader {
 public:
  // Starts fetching. Windows that lie within the first `skip` records are never read.
  // The references must outlive the reader. Waiting ends with kCancelled once `stop` is requested.
  EpochReader(storage::Storage& storage, BlockPool& blocks, const dataset::Dataset& dataset,
              const dataset::SplitInfo& split, const OrderKey& key, std::uint64_t skip,
              std::stop_token stop);

  // Nothing at the end of the epoch.
  std::optional<RawRecord> Next();

  // Whether the last window has been fetched, which leaves room for the next epoch's first.
  bool AllFetched() const { return ahead_.reads.empty(); }

 private:
  struct Extent {
    std::uint64_t offset = 0;
    std::uint64_t size = 0;
  };

  // The reads of one window's blocks.
  struct Fetch {
    std::string mark;  // From before they started.
    std::vector<std::future<std::string>> reads;
  };

  dataset::Reader reader() const;
  void LocateBlocks(const Window& window);
  Fetch StartFetch(std::size_t window);
  std::future<std::string> StartRead(const Block& block);
  void LoadWindow();
  void AddBlock(const Block& block, std::future<std::string> read);
  void AddRecords(const Block& block, std::string bytes);

  storage::Storage& storage_;
  BlockPool& blocks_;
  const dataset::Dataset& dataset_;
  const dataset::SplitInfo& split_;
  const OrderKey key_;
  const std::stop_token stop_;
  const std::vector<Window> windows_;
  std::vector<std::uint64_t> first_ids_;  // Of each shard.

  // By shard and first record. An index is read once, and only these few numbers are kept.
  std::vector<std::vector<const Block*>> unlocated_;
  std::vector<std::map<std::uint64_t, Extent>> extents_;

  std::size_t next_window_ = 0;
  Fetch ahead_;  // Of the next window.
  std::vector<RawRecord> records_;
  std::vector<std::uint32_t> places_;
  std::size_t taken_ = 0;
  std::uint64_t skip_;
};

}  // namespace shardline::loader
