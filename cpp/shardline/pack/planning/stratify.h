#pragma once

// --stratify. Images with the same set of labels form a stratum, which is cut by split hash.

#include "shardline/pack/plan.h"
#include "shardline/pack/planning/summary.h"

namespace shardline::pack {

// Sets `plan.cuts` and adds to `plan.volumes`. Each stratum's shares are rounded to the nearest
// image. Many small strata all round towards train, so on multi-label data they are rounded up or
// down as keeps the overall shares and best balances each label. Returns whether that moved any.
bool Stratify(const Summary& summary, Plan& plan);

}  // namespace shardline::pack
