#pragma once

// What a model was trained on, so that copies of it can be left out of its scores.
// docs/models/metrics.md has the rules and the file's format.

#include <cstdint>
#include <string>
#include <unordered_map>
#include <vector>

#include "shardline/audit/copies/look_alikes.h"
#include "shardline/audit/records.h"

namespace shardline::audit {

struct TrainedOn {
  std::vector<Print> prints;  // In the order of their bytes' hashes, which are distinct.
  // Many different pictures here look nearly the same, as a production line's do.
  bool is_uniform = false;
};

// Of the first `count` training records. What `known` holds is not decoded again.
TrainedOn Remember(const Pass& pass, std::uint64_t count, const TrainedOn& known);

// Adds what `memory` lacks.
void Inherit(TrainedOn& memory, const TrainedOn& earlier);

// Throws kData if the file is damaged.
TrainedOn ReadTrainedOn(storage::Storage& storage, const std::string& path);
void WriteTrainedOn(storage::Storage& storage, const std::string& path, const TrainedOn& memory);

class Recogniser {
 public:
  // `memory` must outlive it.
  Recogniser(const TrainedOn& memory, int threads);

  // The prints that a picture is a copy of. Thread-safe.
  std::vector<std::uint32_t> OriginalsOf(const Miniature& picture, std::uint64_t labels_hash) const;

  // The numbers of the split's records that the model has seen, in order.
  std::vector<std::uint32_t> Seen(const Pass& pass, dataset::Split split) const;

 private:
  const TrainedOn& memory_;
  const LookAlikes index_;
  std::unordered_map<std::uint64_t, std::uint64_t> class_sizes_;  // By the labels' hash.
};

// For each training record, the number of the first that is a copy of it, if need be through
// others.
std::vector<std::uint32_t> FirstCopies(const Pass& pass, const TrainedOn& memory);

// For each class that has a new name now: the hash of that name, and of the one before. Most of
// its images had that one.
std::unordered_map<std::uint64_t, std::uint64_t> FormerLabels(const TrainedOn& now,
                                                              const TrainedOn& before);

}  // namespace shardline::audit
