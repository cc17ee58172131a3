#pragma once

// How packs that share a folder agree, when any of them may die or be paused at any moment.
//
// Anyone may add a file at any time, as storage never overwrites. The two acts that can do harm,
// deleting a file and publishing the manifest, go through a write-ahead journal in sources/journal:
//
//   1. Carry out the last entry, whoever wrote it, and append an empty one to say so.
//   2. Look at the folder. Until the next entry it can only gain files.
//   3. Append an intent under the next number. If that is taken, begin again.
//
// So a commit vouches only for files that nobody has decided to delete, and whoever comes after it
// sees its manifest. An intent names the versions that it deletes, so carrying it out late or twice
// does nothing. Entries are never removed: a paused pack would take a free number for its turn.
//
// Storage cannot stop a paused pack from adding a file under a name that has become free, as after
// --overwrite. Such a file is no part of a dataset. The pack that added it removes it again, or if
// it dies, the next pack does. A manifest that arrives so is removed by step 1.

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "shardline/base/error.h"
#include "shardline/dataset/format/split.h"
#include "shardline/storage/storage.h"

namespace shardline::pack {

struct Intent {
  std::map<std::string, std::string> deletes;  // Versions, by file.
  std::string manifest;                        // To publish after them, if not empty.
  std::string job;                             // The job that this lets in, if it has a name.
  dataset::PerSplit<std::uint32_t> replaced;   // The shard counts of a plan that this overwrites.

  bool empty() const { return *this == Intent(); }
  bool operator==(const Intent&) const = default;
};

// A folder's objects by file name. Broken links and the like have no version.
using Contents = std::map<std::string, storage::ObjectInfo>;
Contents ListContents(storage::Storage& storage, const std::string& folder);

// Has `intent` delete those of `files` that are there.
void AddDeletes(Intent& intent, const Contents& contents, const std::vector<std::string>& files);

// Thread-safe.
class Journal {
 public:
  // The folder between two entries.
  struct State {
    std::uint64_t entries = 0;
    std::optional<std::string> manifest;  // If the dataset is committed.
  };

  Journal(storage::Storage& storage, std::string folder);

  // The three steps. `decide` is step 2, and runs again if the journal moves meanwhile, even when
  // it has thrown. An empty intent writes nothing; any other is carried out before this returns.
  void Transact(const std::function<Intent(const State&)>& decide);

  // The intents that led to `state`, latest first, back as far as that many commits.
  std::vector<Intent> History(const State& state, int commits) const;

  // How many entries are known to be carried out, and whether there are more than `entries` now.
  std::uint64_t settled() const { return settled_; }
  bool MovedFrom(std::uint64_t entries) const;

  // Whether it has moved, so that files vanishing under the caller may be the cause of `error`.
  bool MayExplain(const Error& error, std::uint64_t entries) const;

 private:
  State Settle();
  std::uint64_t CountEntries(std::uint64_t known) const;
  Intent CarryOut(const Intent& intent);
  bool CameLate(const State& state) const;

  std::string PathOf(std::string_view file) const;
  std::string EntryPath(std::uint64_t number) const;
  Intent ReadEntry(std::uint64_t number) const;
  bool Append(std::uint64_t number, const Intent& intent);

  storage::Storage& storage_;
  const std::string folder_;
  std::atomic<std::uint64_t> settled_ = 0;
};

}  // namespace shardline::pack
