#include "shardline/pack/listing/entry_store.h"

#include <algorithm>
#include <utility>

#include "shardline/base/hash.h"
#include "shardline/base/text/text.h"
#include "shardline/pack/writing/sources_file.h"
#include "shardline/source/listing/entry_codec.h"
#include "shardline/storage/objects.h"
#include "shardline/storage/paths/path.h"

namespace shardline::pack {
namespace {

// The files that differ in one way.
class FileChanges {
 public:
  explicit FileChanges(std::string_view how) : how_(how) {}

  void Add(const std::string& name) {
    if (++count_ == 1 || name < example_) example_ = name;
  }

  void AppendTo(std::string& text) const {
    if (count_ == 0) return;
    text += fmt::format("{}{} {}{} {}", text.empty() ? "" : "; ", Counted(count_, "file"), how_,
                        count_ == 1 ? ":" : ", such as", Printable(example_));
  }

 private:
  std::string_view how_;
  std::uint64_t count_ = 0;
  std::string example_;
};

}  // namespace

void EntryStore::Add(source::Entry entry) {
  if (!entry.content.empty()) {
    entry.offset = spool_.Append(std::exchange(entry.content, {}));
    entry.path = spool_.Path();
  }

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

std::string DescribeInputChanges(storage::Storage& storage, const Plan& saved,
                                 const std::string& folder, const EntryStore& listed) {
  // Hashes of name and version. Two sources may share a name.
  std::unordered_multimap<std::uint64_t, std::uint64_t> unmatched;
  listed.ForEach([&](const source::Entry& entry) {
    unmatched.emplace(Hash(entry.name), Hash(entry.version));
  });

  FileChanges added("added");
  FileChanges removed("removed");
  FileChanges changed("changed");
  for (const dataset::ShardId& shard : dataset::AllShards(saved.shards)) {
    const std::string path = storage::Join(folder, shard.SourcesFile());
    const std::string text = storage::ReadIfPresent(storage, path).value_or("");
    ReadSourcesLines(text, path, [&](const InputLine& input) {
      const auto [first, last] = unmatched.equal_range(Hash(input.name));
      if (first == last) return removed.Add(input.name);
      const auto same =
          std::find_if(first, last, [&](auto& pair) { return pair.second == Hash(input.version); });
      if (same == last) changed.Add(input.name);
      unmatched.erase(same == last ? first : same);
    });
  }
  listed.ForEach([&](const source::Entry& entry) {
    if (unmatched.contains(Hash(entry.name))) added.Add(entry.name);
  });

  std::string text;
  for (const FileChanges* changes : {&added, &removed, &changed}) changes->AppendTo(text);
  return text;
}

}  // namespace shardline::pack
