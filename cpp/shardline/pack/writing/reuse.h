#pragma once

// --reuse: taking from an earlier dataset what packing an unchanged image again would give.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "shardline/dataset/dataset.h"
#include "shardline/dataset/format/image_record.h"
#include "shardline/pack/committing/receipt.h"
#include "shardline/pack/planning/plan.h"

namespace shardline::pack {

// Sets `plan.reuses`, and warns if nothing can be reused or class ids change. Throws if
// `plan.options.reuse` is not a finished dataset.
void PlanReuse(storage::Storage& storage, Plan& plan);

// Whether a record that was not screened may hold a picture that is rejected now.
bool MayBeRuined(const dataset::ImageRecord& record, std::string_view conversion);

// What became of an input in the earlier dataset: a record there, or a rejection.
struct EarlierOutcome {
  const std::string* records_file = nullptr;
  std::uint64_t offset = 0;
  std::uint32_t size = 0;
  const std::string* conversion = nullptr;
  const Rejection* rejection = nullptr;
  const std::string* records_version = nullptr;
  bool screened = true;  // See Receipt.
};

// Reads an earlier shard's list of inputs only once an entry may be in it. Thread-safe.
class EarlierDataset {
 public:
  // Both must outlive it.
  EarlierDataset(storage::Storage& storage, const Plan& plan);
  ~EarlierDataset();

  const dataset::Manifest& manifest() const { return dataset_.manifest; }

  // Nothing unless the same name, size and version were packed. The result points into this.
  std::optional<EarlierOutcome> Find(const source::Entry& entry);

  // Throws kChanged if another dataset has taken its place.
  void RequireUnchanged() const;

 private:
  struct Shard;

  void Load(const dataset::ShardId& id, Shard& shard) const;

  storage::Storage& storage_;
  const Plan& plan_;
  const dataset::Dataset dataset_;
  const Plan earlier_plan_;
  dataset::PerSplit<std::vector<Shard>> shards_;
};

}  // namespace shardline::pack
