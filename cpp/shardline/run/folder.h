#pragma once

// A run's dataset and model never change with its source. The first run is in OUTPUT itself, and
// later ones are in OUTPUT/run-0002 and so on. Nothing else, in either language, knows their
// layout.

#include <climits>
#include <cstdint>
#include <optional>
#include <string>

#include "shardline/base/json/json_fwd.h"
#include "shardline/pack/plan.h"
#include "shardline/storage/storage.h"

namespace shardline::run {

// What a run's folder holds, in the order in which it is written.
enum class Item : std::uint8_t {
  kDataset,
  kKeptOptions,
  kStaging,  // This and the next four are for Vertex AI.
  kPipeline,
  kCloudJob,
  kProgress,
  kFailure,
  kSuperseded,  // While it is there, the results are those of the run that this one replaces.
  kOptions,
  kFeatures,
  kLogs,
  kBest,
  kCheckpoints,
  kScores,
  kModel,
  kDatasetNote,
  kComparison,
  kSpeed,
  kReport,
  kMetrics,  // Completes the run.
  kAuditPage,
  kAudit,
  kServing,
};

// For Python: each item's path within a run's folder, by its key.
Json Layout();

struct Folder {
  std::string output;  // Canonical.
  int number = 1;

  std::string Path() const;
  std::string Path(Item item) const;
  std::string Features() const;  // The first run's, which all the others share.
  Folder Next() const { return {output, number + 1}; }

  bool Has(storage::Storage& storage, Item file) const;
  bool IsPacked(storage::Storage& storage) const;

  // What its dataset is made from, once packing has begun.
  std::optional<pack::Plan> SavedPlan(storage::Storage& storage) const;

  // Throws kUsage if training would replace a file that we did not write.
  void RequireOurs(storage::Storage& storage) const;

  // The latest finished dataset of an earlier run, or empty if there is none.
  std::string DatasetToReuse(storage::Storage& storage) const;
};

// The run whose Path() is `path`, which is canonical.
Folder FolderAt(const std::string& path);

// The one with the highest number, even if earlier ones were deleted.
Folder LatestRun(storage::Storage& storage, const std::string& output);

// The last one that is complete, among those numbered under `before`.
std::optional<Folder> LatestFinishedRun(storage::Storage& storage, const std::string& output,
                                        int before = INT_MAX);

// The run that `shardline run` goes on with, here and in the cloud: `latest`, unless that was made
// from other images or packed another way than `listed` would be, and then the next.
Folder ChooseRun(storage::Storage& storage, const Folder& latest,
                 const std::optional<pack::Plan>& listed);

struct NamedModel {
  std::string path;       // The SavedModel's folder, if there is one.
  std::string note = {};  // For the user, if there was a choice.

  std::string Card() const;
};

// What OUTPUT stands for: its latest finished run's model, or the first's if it ends in /run-0001.
// It may be a model's own folder. If a job is `writing` one of its runs, that and later ones do
// not count.
NamedModel ModelNamedBy(storage::Storage& storage, const std::string& output,
                        const std::string& writing = "");

}  // namespace shardline::run
