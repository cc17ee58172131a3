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
#include "shardline/loader/order/order.h"
#include "shardline/loader/pools.h"

namespace shardline::dataset {
class Reader;
struct Extent;
}  // namespace shardline::dataset

namespace shardline::loader {

// A frame whose payload is not checked yet, and where it came from.
struct RawRecord {
  std::shared_ptr<const std::string> block;  // Keeps `frame` alive.
  std::string_view frame;
  const dataset::ShardInfo* shard = nullptr;
  std::uint64_t offset = 0;
  std::int64_t id = 0;
  std::uint64_t repeat = 0;  // Tells apart the times that an epoch draws it.
};

// One host's records for one epoch, in order. Holds a window, and fetches the next meanwhile.
// No record leaves a window before the dataset is known to have stood while that was read.
class EpochReader {
 public:
  // Starts fetching. Windows that lie within the first `skip` records are never read.
  // The references must outlive the reader. Waiting ends with kCancelled once `stop` is requested.
  EpochReader(storage::Storage& storage, BlockPool& blocks, const dataset::Dataset& dataset,
              const dataset::SplitInfo& split, std::shared_ptr<const EpochOrder> order,
              std::uint64_t skip, std::stop_token stop);

  // Nothing at the end of the epoch.
  std::optional<RawRecord> Next();

  // Whether the last window has been fetched, which leaves room for the next epoch's first.
  bool AllFetched() const;

 private:
  // The reads of one window's blocks, and then of its residents that are not held yet.
  struct Fetch {
    std::string mark;  // From before they started.
    std::vector<Block> blocks = {};
    std::vector<std::future<std::string>> reads = {};
  };

  dataset::Reader reader() const;
  void Locate(const std::vector<Block>& blocks);
  dataset::Extent ExtentOf(const Block& block) const;
  Fetch StartFetch(std::size_t window);
  std::future<std::string> StartRead(const Block& block);
  void LoadWindow();
  std::vector<RawRecord> Gather(Fetch fetch, const std::vector<std::int64_t>& wanted);
  std::vector<RawRecord> AwaitBlock(const Block& block, std::future<std::string> read);
  std::vector<RawRecord> SplitBlock(const Block& block, std::string bytes);

  storage::Storage& storage_;
  BlockPool& blocks_;
  const dataset::Dataset& dataset_;
  const dataset::SplitInfo& split_;
  const std::stop_token stop_;
  const std::shared_ptr<const EpochOrder> order_;

  // For each shard, the offsets of the records where blocks start and end. An index is read once,
  // and only these few numbers are kept.
  std::vector<std::map<std::uint64_t, std::uint64_t>> offsets_;
  std::vector<bool> located_;

  std::size_t next_window_ = 0;
  Fetch ahead_;                                  // Of the next window.
  std::map<std::int64_t, RawRecord> residents_;  // Those that later windows draw again.
  std::vector<RawRecord> records_;               // The window's, in the order that they leave.
  std::size_t taken_ = 0;
  std::uint64_t skip_;
  std::uint64_t left_ = 0;
};

}  // namespace shardline::loader
