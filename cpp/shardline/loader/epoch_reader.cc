#include "shardline/loader/epoch_reader.h"

#include <utility>

#include "shardline/dataset/reader.h"
#include "shardline/dataset/scan.h"

namespace shardline::loader {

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
  ahead_ = StartFetch(next_window_);
}

std::optional<RawRecord> EpochReader::Next() {
  if (taken_ == places_.size()) {
    if (next_window_ == windows_.size()) return std::nullopt;
    LoadWindow();
  }
  return std::move(records_[places_[taken_++]]);
}

dataset::Reader EpochReader::reader() const { return {storage_, dataset_, stop_}; }

void EpochReader::LocateBlocks(const Window& window) {
  std::map<std::uint32_t, std::future<std::string>> indexes;
  for (const Block& block : window.blocks) {
    if (unlocated_[block.shard].empty() || indexes.contains(block.shard)) continue;
    indexes[block.shard] = reader().Start(split_.shards[block.shard].id.IndexFile());
  }
  for (auto& [number, read] : indexes) {
    const dataset::Offsets offsets = reader().ReadIndex(split_.shards[number], std::move(read));
    for (const Block* block : unlocated_[number]) {
      const std::uint64_t start = offsets[block->first];
      extents_[number][block->first] = {start, offsets[block->first + block->count] - start};
    }
    unlocated_[number].clear();
  }
}

EpochReader::Fetch EpochReader::StartFetch(std::size_t window) {
  if (window == windows_.size()) return {};
  LocateBlocks(windows_[window]);
  Fetch fetch{reader().Mark()};
  for (const Block& block : windows_[window].blocks) fetch.reads.push_back(StartRead(block));
  return fetch;
}

std::future<std::string> EpochReader::StartRead(const Block& block) {
  const auto [offset, size] = extents_[block.shard].at(block.first);
  return reader().Start(split_.shards[block.shard], {offset, size}, blocks_.Take(size));
}

void EpochReader::LoadWindow() {
  const Window& window = windows_[next_window_];
  Fetch fetch = std::exchange(ahead_, {});
  reader().Pinned(fetch.mark, [&] {
    records_.clear();
    if (fetch.reads.empty()) fetch = StartFetch(next_window_);
    auto reads = std::exchange(fetch.reads, {});
    for (std::size_t i = 0; i < reads.size(); ++i) AddBlock(window.blocks[i], std::move(reads[i]));
    // Now, so that the storage is not idle during the look at the manifest.
    ahead_ = StartFetch(next_window_ + 1);
  });
  places_ = MixWindow(window, next_window_, key_);
  taken_ = std::exchange(skip_, 0);
  ++next_window_;
}

void EpochReader::AddBlock(const Block& block, std::future<std::string> read) {
  const std::size_t before = records_.size();
  reader().Retrying([&] {
    records_.resize(before);
    if (!read.valid()) read = StartRead(block);
    AddRecords(block,
               reader().Await(std::exchange(read, {}), split_.shards[block.shard].id.RecordsFile(),
                              extents_[block.shard].at(block.first).offset));
  });
}

void EpochReader::AddRecords(const Block& block, std::string bytes) {
  const dataset::ShardInfo& shard = split_.shards[block.shard];
  const auto owner = blocks_.Adopt(std::move(bytes));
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
