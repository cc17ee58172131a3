#pragma once

// A plan's classes: their order, and that each has an image to learn from.

#include <string>
#include <vector>

#include "shardline/pack/plan.h"
#include "shardline/pack/planning/summary.h"

namespace shardline::pack {

std::vector<std::string> OrderClasses(storage::Storage& storage, const Summary& summary,
                                      const Options& options);

// Where the split is ours to choose, moves an image or its group into train for each class that has
// no good one there. It reads the few images of rare classes, unless this is a dry run.
void PromoteImages(storage::Storage& storage, const Summary& summary, Plan& plan);

// Those of `plan.classes` that have no image in train.
std::vector<std::string> UntrainedClasses(const Summary& summary, const Plan& plan);

// Throws kData if a class that the source has would not be learned.
void RequireEveryClass(const Summary& summary, const Plan& plan);

void WarnOfLostClasses(const Summary& summary, Plan& plan);
void WarnOfRenumbering(const Summary& summary, Plan& plan);

}  // namespace shardline::pack
