#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <string>
#include <unordered_map>
#include <vector>

#include "shardline/pack/plan.h"
#include "shardline/source/entry.h"
#include "shardline/source/sorting/scratch_file.h"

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

  // For images that came with their entries, and would not fit in memory.
  source::ScratchFile spool_{"hold the images of compressed files", "them all"};
  std::deque<std::string> chunks_;
  std::deque<Slot> slots_;
  std::vector<std::string> roots_;
  std::unordered_map<std::string, std::uint32_t> root_numbers_;
  dataset::PerSplit<std::vector<std::vector<const Slot*>>> shards_;
};

// "2 files added, such as a.jpg; 1 file changed, such as b.jpg", between what a finished dataset
// was packed from and `listed`. Empty when no file differs.
std::string DescribeInputChanges(storage::Storage& storage, const Plan& saved,
                                 const std::string& folder, const EntryStore& listed);

}  // namespace shardline::pack
