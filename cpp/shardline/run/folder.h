#pragma once

// A run's dataset and model never change with its source. The first run is in OUTPUT itself, and
// later ones are in OUTPUT/run-0002 and so on. Once there are several, the first moves to run-0001
// and OUTPUT holds a copy of the accepted one: see acceptance.h. Nothing else, in either language,
// knows their layout.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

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
  kSearch,
  kOptions,
  kTrainedOn,
  kFeatures,
  kLogs,
  kBest,
  kCheckpoints,
  kScores,
  kModel,
  kDatasetNote,
  kComparison,
  kDecision,
  kSpeed,
  kReport,
  kUndecided,  // While it is there, OUTPUT has not been brought in line with the decision.
  kMetrics,    // Completes the run.
  kAuditPage,
  kAudit,
  kAccepted,  // In OUTPUT alone.
  kServing,
};

// For Python: each item's path within a run's folder, by its key.
Json Layout();

struct Folder {
  std::string output;  // Canonical.
  int number = 1;
  bool first_has_moved = false;

  std::string Path() const;
  std::string Path(Item item) const;
  std::string Features() const;  // The first run's, which all the others share.
  Folder Numbered(int other) const { return {output, other, first_has_moved}; }
  Folder Next() const { return Numbered(number + 1); }

  bool Has(storage::Storage& storage, Item file) const;
  bool HasCheckpoints(storage::Storage& storage) const;
  bool IsPacked(storage::Storage& storage) const;

  // Of the logs, the best weights or the checkpoints. The user may keep other files there.
  std::vector<std::string> OwnNamesIn(storage::Storage& storage, Item folder) const;

  // What its dataset is made from, once packing has begun.
  std::optional<pack::Plan> SavedPlan(storage::Storage& storage) const;

  // Throws kUsage if training would replace a file that we did not write.
  void RequireOurs(storage::Storage& storage) const;
  void RequireOwnFiles(storage::Storage& storage) const;  // The same, for publishing.

  // The latest finished dataset of an earlier run, or empty if there is none.
  std::string DatasetToReuse(storage::Storage& storage) const;
};

// The run whose Path() is `path`, which is canonical.
Folder FolderAt(const std::string& path);

// The highest number first, and the first run last even if it has not begun.
std::vector<Folder> RunsIn(storage::Storage& storage, const std::string& output);

// A SavedModel's folder.
struct ModelFolder {
  static constexpr std::string_view kGraph = "saved_model.pb";

  std::string path;

  std::string Graph() const;  // Without it, the model is visibly not there.
  std::string Index() const;  // It holds a checksum of each weight.
  std::string Card() const;
};

}  // namespace shardline::run
