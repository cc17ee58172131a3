#pragma once

// An image's content picks its split, so a listing needs each file's CRC32C. A bucket lists it, an
// archive is read through anyway, and an earlier dataset remembers it. Other files are read.

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "shardline/pack/options.h"
#include "shardline/source/source.h"

namespace shardline::pack {

// With --split-by as the dataset in the folder has it, or else the one to reuse.
Options SettleSplitBy(storage::Storage& storage, Options options);

// Those that earlier datasets hold, at 16 bytes each.
class KnownChecksums {
 public:
  KnownChecksums() = default;
  // From the dataset in the folder, or else the one to reuse. `options` are settled.
  KnownChecksums(storage::Storage& storage, const Options& options);

  std::optional<std::uint32_t> Find(const source::Entry& entry, const Options& options) const;

 private:
  std::vector<std::pair<std::uint64_t, std::uint32_t>> by_key_;  // Sorted.
};

// As source::List, but each entry has what its split depends on. `options` are settled.
void ListForSplitting(storage::Storage& storage, const source::Part& part, const Options& options,
                      const KnownChecksums& known,
                      const std::function<void(source::Entry&&)>& emit);

}  // namespace shardline::pack
