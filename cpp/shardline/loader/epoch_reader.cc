#include "shardline/loader/epoch_reader.h"

#include <chrono>
#include <utility>

#include "shardline/dataset/index.h"
#include "shardline/dataset/scan.h"

namespace shardline::loader {
namespace {

std::string AwaitUnlessStopped(std::future<std::string>& read, const std::stop_token& stop,
                               const dataset::Dataset& dataset, std::string_view file,
                               std::uint64_t offset) {
  do {
    if (stop.stop_requested()) throw Error(ErrorKind::kCancelled, "the loader was closed");
  } while (read.wait_for(std::chrono::milliseconds(20)) == std::future_status::timeout);
  return dataset::AwaitRead(read, dataset, file, offset);
}

}  // namespace

EpochReader::EpochReader(storage::Storage& storage, BlockPool& blocks,
                         const dataset::Dataset& dataset, const dataset::SplitInfo& split,
                         const OrderKey& key, std::uint64_t skip, std::stop_token stop)
    : storage_(storage),
      blocks_(blocks),
      dataset_(dataset),
      split_(split),
      key_(key),
      stop_(std::move(stop)),
      windows_(PlanEpoch(split, key)),
      unlocated_(split.shards.size()),
      extents_(split.shards.size()),
      skip_(skip) {
  std::uint64_t id = 0;
  for (const dataset::ShardInfo& shard : split.shards) {
    first_ids_.push_back(std::exchange(id, id + shard.records));
  }
  for (const Window& window : windows_) {
    for (const Block& block : window.blocks) unlocated_[block.shard].push_back(&block);
  }
  for (; next_window_ < windows_.size() && skip_ >= windows_[next_window_].records;
       ++next_window_) {
    skip_ -= windows_[next_window_].records;
  }
  StartReads();
}

std::optional<RawRecord> EpochReader::Next() {
  if (taken_ == places_.size()) {
    if (next_window_ == windows_.size()) return std::nullopt;
    LoadWindow();
  }
  return std::move(records_[places_[taken_++]]);
}

void EpochReader::LocateBlocks(const Window& window) {
  std::map<std::uint32_t, std::future<std::string>> indexes;
  for (const Block& block : window.blocks) {
    if (unlocated_[block.shard].empty() || indexes.contains(block.shard)) continue;
    indexes[block.shard] =
        storage_.Read({.path = dataset_.PathOf(split_.shards[block.shard].id.IndexFile())});
  }
  for (auto& [number, read] : indexes) {
    const dataset::ShardInfo& shard = split_.shards[number];
    const dataset::Offsets offsets = dataset::ParseIndex(
        AwaitUnlessStopped(read, stop_, dataset_, shard.id.IndexFile(), 0), dataset_, shard);
    for (const Block* block : unlocated_[number]) {
      const std::uint64_t start = offsets[block->first];
      extents_[number][block->first] = {start, offsets[block->first + block->count] - start};
    }
    unlocated_[number].clear();
  }
}

void EpochReader::StartReads() {
  reads_.clear();
  if (next_window_ == windows_.size()) return;
  const Window& window = windows_[next_window_];
  LocateBlocks(window);
  for (const Block& block : window.blocks) {
    const Extent extent = extents_[block.shard].at(block.first);
    reads_.push_back(
        storage_.Read({.path = dataset_.PathOf(split_.shards[block.shard].id.RecordsFile()),
                       .offset = extent.offset,
                       .length = extent.size,
                       .memory = blocks_.Take(extent.size)}));
  }
}

void EpochReader::LoadWindow() {
  const Window& window = windows_[next_window_];
  records_.clear();
  for (std::size_t i = 0; i < window.blocks.size(); ++i) {
    const Block& block = window.blocks[i];
    AddRecords(block, AwaitUnlessStopped(reads_[i], stop_, dataset_,
                                         split_.shards[block.shard].id.RecordsFile(),
                                         extents_[block.shard].at(block.first).offset));
  }
  places_ = MixWindow(window, next_window_, key_);
  taken_ = std::exchange(skip_, 0);
  ++next_window_;
  StartReads();
}

void EpochReader::AddRecords(const Block& block, std::string bytes) {
  const dataset::ShardInfo& shard = split_.shards[block.shard];
  const auto owner = blocks_.Share(std::move(bytes));
  std::string_view rest = *owner;
  std::uint64_t offset = extents_[block.shard].at(block.first).offset;
  for (std::uint32_t i = 0; i < block.count; ++i) {
    const std::size_t size = dataset::FrameSizeAt(rest, dataset_, shard, offset);
    if (size > rest.size()) {
      throw dataset_.Damage(shard.id.RecordsFile(), offset, "the record is cut short");
    }
    const auto id = static_cast<std::int64_t>(first_ids_[block.shard] + block.first + i);
    records_.push_back({owner, rest.substr(0, size), &shard, offset, id});
    rest.remove_prefix(size);
    offset += size;
  }
  if (!rest.empty()) {
    throw dataset_.Damage(shard.id.RecordsFile(), offset, "the records do not match the index");
  }
}

}  // namespace shardline::loader
