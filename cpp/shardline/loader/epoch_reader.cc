#include "shardline/loader/epoch_reader.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "shardline/base/threads/thread_pool.h"
#include "shardline/dataset/reading/reader.h"
#include "shardline/dataset/scan.h"
#include "shardline/loader/order/order.h"

namespace shardline::loader {
namespace {

// One thread's copying would limit how many can decode.
constexpr int kCopyingThreads = 8;

// Moves records into a block that holds nothing else.
void CopyOutOfBlock(std::vector<RawRecord>& records) {
  std::size_t bytes = 0;
  for (const RawRecord& record : records) bytes += record.frame.size();
  const auto block = std::make_shared<std::string>();
  block->reserve(bytes);
  for (RawRecord& record : records) {
    *block += record.frame;
    record.frame = std::string_view(*block).substr(block->size() - record.frame.size());
    record.block = block;
  }
}

}  // namespace

EpochReader::EpochReader(storage::Storage& storage, BlockPool& blocks,
                         const dataset::Dataset& dataset, const dataset::SplitInfo& split,
                         std::shared_ptr<const EpochOrder> order, std::uint64_t skip,
                         std::stop_token stop)
    : storage_(storage),
      blocks_(blocks),
      dataset_(dataset),
      split_(split),
      stop_(std::move(stop)),
      order_(std::move(order)),
      offsets_(split.shards.size()),
      located_(split.shards.size()),
      skip_(skip) {
  const auto note_ends = [&](const Block& block) {
    offsets_[block.shard].insert({{block.first, 0}, {block.first + block.count, 0}});
  };
  const std::vector<Window>& windows = order_->windows();
  for (const Window& window : windows) {
    left_ += window.draws;
    for (const Block& block : window.blocks) note_ends(block);
    for (const Resident& resident : window.residents) note_ends(order_->BlockOf(resident.id));
  }
  left_ -= std::min(left_, skip);
  for (; !AllFetched() && skip_ >= windows[next_window_].draws; ++next_window_) {
    skip_ -= windows[next_window_].draws;
  }
  ahead_ = StartFetch(next_window_);
}

std::optional<RawRecord> EpochReader::Next() {
  if (left_ == 0) return std::nullopt;
  if (taken_ == records_.size()) LoadWindow();
  --left_;
  return std::move(records_[taken_++]);
}

bool EpochReader::AllFetched() const { return next_window_ == order_->windows().size(); }

dataset::Reader EpochReader::reader() const { return {storage_, dataset_, stop_}; }

void EpochReader::Locate(const std::vector<Block>& blocks) {
  std::map<std::uint32_t, std::future<std::string>> indexes;
  for (const Block& block : blocks) {
    if (located_[block.shard] || indexes.contains(block.shard)) continue;
    indexes[block.shard] = reader().Start(split_.shards[block.shard].id.IndexFile());
  }
  for (auto& [number, read] : indexes) {
    const dataset::Offsets all = reader().ReadIndex(split_.shards[number], std::move(read));
    for (auto& [record, offset] : offsets_[number]) offset = all[record];
    located_[number] = true;
  }
}

dataset::Extent EpochReader::ExtentOf(const Block& block) const {
  const auto& offsets = offsets_[block.shard];
  const std::uint64_t start = offsets.at(block.first);
  return {start, offsets.at(block.first + block.count) - start};
}

EpochReader::Fetch EpochReader::StartFetch(std::size_t window) {
  if (window == order_->windows().size()) return {};
  std::vector<Block> blocks = order_->windows()[window].blocks;
  for (const Resident& resident : order_->windows()[window].residents) {
    if (!residents_.contains(resident.id)) blocks.push_back(order_->BlockOf(resident.id));
  }
  Locate(blocks);
  Fetch fetch{reader().Mark(), std::move(blocks)};
  for (const Block& block : fetch.blocks) fetch.reads.push_back(StartRead(block));
  return fetch;
}

std::future<std::string> EpochReader::StartRead(const Block& block) {
  const dataset::Extent extent = ExtentOf(block);
  return reader().Start(split_.shards[block.shard], extent, blocks_.Take(extent.size));
}

void EpochReader::LoadWindow() {
  const std::vector<Draw> draws = order_->Draws(next_window_);
  std::vector<std::int64_t> wanted(draws.size());
  std::ranges::transform(draws, wanted.begin(), &Draw::id);
  std::ranges::sort(wanted);

  std::vector<RawRecord> held;
  bool again = false;
  reader().Pinned(ahead_.mark, [&] {
    if (std::exchange(again, true)) {
      held.clear();
      residents_.clear();
      ahead_ = {};
      ahead_ = StartFetch(next_window_);
    }
    held = Gather(std::exchange(ahead_, {}), wanted);
    // Now, so that the storage is not idle during the look at the manifest.
    ahead_ = StartFetch(next_window_ + 1);
  });

  records_.clear();
  for (const auto& [id, repeat] : draws) {
    records_.push_back(*std::ranges::lower_bound(held, id, {}, &RawRecord::id));
    records_.back().repeat = repeat;
  }
  taken_ = std::exchange(skip_, 0);
  std::fill_n(records_.begin(), taken_, RawRecord());
  ++next_window_;
}

// The next window's records, by id.
std::vector<RawRecord> EpochReader::Gather(Fetch fetch, const std::vector<std::int64_t>& wanted) {
  const Window& window = order_->windows()[next_window_];
  const auto unwanted = [&](const RawRecord& record) {
    return !std::ranges::binary_search(wanted, record.id);
  };
  std::vector<RawRecord> held;
  std::vector<std::vector<RawRecord>> sparse;  // Each from a block with gaps.
  for (std::size_t i = 0; i < fetch.blocks.size(); ++i) {
    std::vector<RawRecord> records = AwaitBlock(fetch.blocks[i], std::move(fetch.reads[i]));
    if (i >= window.blocks.size()) {
      residents_[records.front().id] = records.front();
    } else if (std::erase_if(records, unwanted) > 0) {
      sparse.push_back(std::move(records));
    } else {
      std::ranges::move(records, std::back_inserter(held));
    }
  }
  // Or a few records could hold on to a great deal of memory.
  ParallelFor(sparse.size(), kCopyingThreads, [&](std::size_t i) { CopyOutOfBlock(sparse[i]); });
  for (auto& records : sparse) std::ranges::move(records, std::back_inserter(held));
  for (const auto& [id, stays] : window.residents) {
    held.push_back(residents_.at(id));
    if (!stays) residents_.erase(id);
  }
  std::ranges::sort(held, {}, &RawRecord::id);
  return held;
}

std::vector<RawRecord> EpochReader::AwaitBlock(const Block& block, std::future<std::string> read) {
  std::vector<RawRecord> records;
  reader().Retrying([&] {
    if (!read.valid()) read = StartRead(block);
    records = SplitBlock(
        block, reader().Await(std::exchange(read, {}), split_.shards[block.shard].id.RecordsFile(),
                              ExtentOf(block).offset));
  });
  return records;
}

std::vector<RawRecord> EpochReader::SplitBlock(const Block& block, std::string bytes) {
  const dataset::ShardInfo& shard = split_.shards[block.shard];
  const auto owner = blocks_.Adopt(std::move(bytes));
  std::string_view rest = *owner;
  std::uint64_t offset = ExtentOf(block).offset;
  std::vector<RawRecord> records;
  records.reserve(block.count);
  for (std::uint32_t i = 0; i < block.count; ++i) {
    const std::size_t size = dataset::FrameSizeAt(rest, dataset_, shard, offset);
    if (size > rest.size()) {
      throw dataset_.Damage(shard.id.RecordsFile(), offset, "the record is cut short");
    }
    records.push_back({owner, rest.substr(0, size), &shard, offset, order_->FirstId(block) + i});
    rest.remove_prefix(size);
    offset += size;
  }
  if (!rest.empty()) {
    throw dataset_.Damage(shard.id.RecordsFile(), offset, "the records do not match the index");
  }
  return records;
}

}  // namespace shardline::loader
