#pragma once

// sources/SHARD.jsonl: a line for each input of a shard, in record order.

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "shardline/pack/committing/receipt.h"
#include "shardline/pack/listing/entry_store.h"
#include "shardline/pack/planning/plan.h"

namespace shardline::pack {

std::string SourcesLine(const source::Entry& entry, const std::optional<Rejection>& rejection,
                        std::string_view conversion, const Options& options);

// A line, read back.
struct SourceOutcome {
  std::string name;
  std::uint64_t size = 0;
  std::string version;
  std::string origin;  // See source::OriginOf.
  bool rejected = false;
  std::string reason;  // For the rejection, or the conversion if there was one.
};

// Throws kData, naming `path`, for a malformed line.
void ReadSourcesLines(std::string_view text, std::string_view path,
                      const std::function<void(const SourceOutcome&)>& visit);

// "2 files added, such as a.jpg; 1 file changed, such as b.jpg", between what a finished dataset
// was packed from and `listed`. Empty when no file differs.
std::string DescribeInputChanges(storage::Storage& storage, const Plan& saved,
                                 const std::string& folder, const EntryStore& listed);

}  // namespace shardline::pack
