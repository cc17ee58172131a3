#pragma once

// --reuse: taking from an earlier dataset what packing an unchanged image again would give.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "shardline/dataset/dataset.h"
#include "shardline/dataset/format/image_record.h"
#include "shardline/image/prepare/prepare.h"
#include "shardline/pack/committing/receipt.h"
#include "shardline/pack/options.h"
#include "shardline/pack/plan.h"

namespace shardline::pack {

// The only way from an option to the pixels. --reuse compares the results, so it misses none.
inline image::PrepareOptions PixelOptions(const Options& options) {
  return {.resize = options.resize.value_or(0),
          .format = options.format,
          .quality = options.quality,
          .baseline = options.progressive == Progressive::kBaseline,
          .rendering = options.rendering};
}

// Sets `plan.reuses`, and warns if nothing can be reused or class ids change. Throws if
// `plan.options.reuse` is not a finished dataset.
void PlanReuse(storage::Storage& storage, Plan& plan);

// Whether a record that was not screened may hold a picture that is rejected now.
bool MayBeRuined(const dataset::ImageRecord& record, std::string_view conversion);

// What became of an input in the earlier dataset: a record there, or a rejection.
struct EarlierInput {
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
  std::optional<EarlierInput> Find(const source::Entry& entry);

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

// A JPEG has no depth, bands or transparency to lose. Only its content makes a file one, so the
// name serves to save work, and never decides what is stored.
bool IsNamedJpeg(std::string_view name);

}  // namespace shardline::pack
