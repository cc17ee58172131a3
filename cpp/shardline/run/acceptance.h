#pragma once

// Of several runs, OUTPUT means the accepted one. Its model, dataset, report and metrics are copied
// to OUTPUT itself, where other programs find them. accepted-run.json says which run that is, and
// names the next one before its copying starts, so whoever comes after a crash can finish it.

#include <optional>
#include <string>

#include "shardline/run/folder.h"

namespace shardline::run {

// Nothing if no run has finished. It is in OUTPUT itself if its own folder has been deleted.
std::optional<Folder> AcceptedRun(storage::Storage& storage, const std::string& output);

// Makes OUTPUT mean this run. Throws kData unless it has finished.
void Accept(storage::Storage& storage, const Folder& run);

// Finishes the copying that a crash cut short, if one did.
void FinishAccepting(storage::Storage& storage, const std::string& output);

// Carries out the decision of a run that has finished, once, and finishes what a crash or an
// earlier release left undone. Returns whether OUTPUT means that run.
bool Settle(storage::Storage& storage, const Folder& run);

// The one with the highest number, even if earlier ones were deleted.
Folder LatestRun(storage::Storage& storage, const std::string& output);

// The run that `shardline run` goes on with, here and in the cloud: `latest`, unless that was made
// from other images or packed another way than `listed` would be, and then the next. A run that
// `starts_afresh` takes the place of `latest`, unless that is the accepted one of several.
Folder ChooseRun(storage::Storage& storage, const Folder& latest,
                 const std::optional<pack::Plan>& listed, bool starts_afresh = false);

struct NamedModel : ModelFolder {
  std::string note = {};  // For the user, if there was a choice.
};

// What OUTPUT stands for. It may also be one run's folder, or a model's own. If a job is `writing`
// one of its runs, that and later ones do not count.
NamedModel ModelNamedBy(storage::Storage& storage, const std::string& output,
                        const std::string& writing = "");

}  // namespace shardline::run
