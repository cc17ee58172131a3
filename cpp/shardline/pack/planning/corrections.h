#pragma once

// Whether --exclude and --relabel do what their author meant.

#include <optional>

#include "shardline/pack/plan.h"
#include "shardline/pack/planning/summary.h"
#include "shardline/source/source.h"

namespace shardline::pack {

struct EarlierPlan {
  const std::optional<Plan>& plan;  // That of the dataset's folder, or else that of --reuse.
  bool is_same = false;             // It is the one being made again.
};

// Throws kData for a file that matches nothing, a line that seems to be meant for an image which it
// does not match, an image in both files, and a class that only --relabel has. A line may name an
// image that has been deleted, which takes a second listing to tell. Sets `plan.vetted`.
void CheckCorrections(storage::Storage& storage, const Summary& summary, const EarlierPlan& earlier,
                      source::Settings settings, Plan& plan);

}  // namespace shardline::pack
