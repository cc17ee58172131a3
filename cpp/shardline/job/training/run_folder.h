#pragma once

// A run's dataset and model never change with its source. The first run is in OUTPUT itself, and
// later ones are in OUTPUT/run-0002 and so on.

#include <climits>
#include <functional>
#include <optional>
#include <string>

#include "shardline/job/command.h"
#include "shardline/pack/plan.h"
#include "shardline/storage/storage.h"

namespace shardline::job {

struct RunFolder {
  std::string output;  // Canonical.
  int number = 1;

  std::string Path() const;
  std::string Dataset() const;
  std::string Features() const;  // The first run's, which all the others share.
  RunFolder Next() const { return {output, number + 1}; }

  // What its dataset is made from, once packing has begun.
  std::optional<pack::Plan> SavedPlan(storage::Storage& storage) const;
  bool IsPacked(storage::Storage& storage) const;
  bool IsTrained(storage::Storage& storage) const;
  // Throws kUsage if training would replace a file that we did not write.
  void RequireOurs(storage::Storage& storage) const;

  // The latest finished dataset of an earlier run, or empty if there is none.
  std::string DatasetToReuse(storage::Storage& storage) const;
};

// The run whose Path() is `path`, which is canonical.
RunFolder RunAt(const std::string& path);

// The one with the highest number, even if earlier ones were deleted.
RunFolder LatestRun(storage::Storage& storage, const std::string& output);

// The last one that has a model, among those numbered under `before`.
std::optional<RunFolder> LatestFinishedRun(storage::Storage& storage, const std::string& output,
                                           int before = INT_MAX);

struct NamedRun {
  std::string path;       // Where the model is, or its run's folder.
  std::string note = {};  // For the user, if there was a choice.
};

// What OUTPUT stands for: its latest finished run, or the first if it ends in /run-0001 or /model.
// If a job is `writing` one of those runs, that and later ones do not count.
NamedRun RunNamedBy(storage::Storage& storage, const std::string& output,
                    const std::string& writing = "");

// The run that `shardline run` goes on with, here and in the cloud: `latest`, unless that was made
// from other images or packed another way, and then the next. `plan` lists the source, so it is
// called only when the answer depends on it.
RunFolder ChooseRun(storage::Storage& storage, const RunFolder& latest, bool overwrite,
                    const std::function<pack::Plan()>& plan);

// Lists the source, and says what packing it would do.
pack::Plan PlanPacking(const Context& context, pack::Options options);

}  // namespace shardline::job
