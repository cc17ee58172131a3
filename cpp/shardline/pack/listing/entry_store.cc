#include "shardline/pack/listing/entry_store.h"

#include <algorithm>

#include "shardline/source/listing/entry_codec.h"

namespace shardline::pack {

void EntryStore::Add(source::Entry entry) {
  if (!entry.content.empty()) spool_.Take(entry);

  // Most paths are one of a few roots followed by the name.
  const std::size_t root_size =
      entry.path.ends_with(entry.name) ? entry.path.size() - entry.name.size() : 0;
  const auto [root, is_new] =
      root_numbers_.try_emplace(entry.path.substr(0, root_size), roots_.size());
  if (is_new) roots_.push_back(root->first);
  entry.path.erase(0, root_size);

  constexpr std::size_t kChunkBytes = 1 << 20;
  const std::string bytes = EncodeEntry(entry);
  if (chunks_.empty() || chunks_.back().size() + bytes.size() > chunks_.back().capacity()) {
    chunks_.emplace_back().reserve(std::max(kChunkBytes, bytes.size()));
  }
  std::string& chunk = chunks_.back();
  slots_.push_back(
      {chunk.data() + chunk.size(), static_cast<std::uint32_t>(bytes.size()), root->second});
  chunk += bytes;
}

source::Entry EntryStore::Load(const Slot& slot) const {
  source::Entry entry = source::DecodeEntry({slot.bytes, slot.size});
  entry.path.insert(0, roots_[slot.root]);
  return entry;
}

void EntryStore::ForEach(const std::function<void(const source::Entry&)>& visit) const {
  for (const Slot& slot : slots_) visit(Load(slot));
}

void EntryStore::Distribute(const Plan& plan) {
  for (const auto split : dataset::kSplits) shards_[split].assign(plan.shards[split], {});
  for (const Slot& slot : slots_) {
    const dataset::ShardId shard = Assign(Load(slot), plan);
    shards_[shard.split].at(shard.index).push_back(&slot);
  }
}

std::vector<source::Entry> EntryStore::EntriesOf(const dataset::ShardId& shard) const {
  const std::vector<const Slot*>& slots = shards_[shard.split].at(shard.index);
  std::vector<source::Entry> entries;
  entries.reserve(slots.size());
  for (const Slot* slot : slots) entries.push_back(Load(*slot));
  return entries;
}

}  // namespace shardline::pack
