#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <string>
#include <unordered_map>
#include <vector>

#include "shardline/pack/listing/spool.h"
#include "shardline/pack/planning/plan.h"
#include "shardline/source/entry.h"

namespace shardline::pack {

// A listing held on one machine, at about 100 bytes an entry: the local stand-in for Beam's
// shuffle.
class EntryStore {
 public:
  void Add(source::Entry entry);
  void ForEach(const std::function<void(const source::Entry&)>& visit) const;

  // Groups the entries by shard. After that `EntriesOf` may be called from any thread.
  void Distribute(const Plan& plan);
  std::vector<source::Entry> EntriesOf(const dataset::ShardId& shard) const;

 private:
  struct Slot {
    const char* bytes;
    std::uint32_t size;
    std::uint32_t root;  // In `roots_`.
  };

  source::Entry Load(const Slot& slot) const;

  Spool spool_;
  std::deque<std::string> chunks_;
  std::deque<Slot> slots_;
  std::vector<std::string> roots_;
  std::unordered_map<std::string, std::uint32_t> root_numbers_;
  dataset::PerSplit<std::vector<std::vector<const Slot*>>> shards_;
};

}  // namespace shardline::pack
