#pragma once

// --range, --bands and --background, and the warnings that lead to them.

#include <cstdint>

#include "shardline/base/json/json_fwd.h"
#include "shardline/image/prepare/rendering.h"
#include "shardline/options/option_list.h"
#include "shardline/pack/planning/plan.h"

namespace shardline::pack {

void DeclareRendering(options::OptionList& list, image::Rendering& rendering);

// From a manifest's options, of which it reads those three.
image::Rendering RenderingFromJson(const Json& options);

Json LossesToJson(const image::Losses& losses);
image::Losses LossesFromJson(const Json& json);

// Adds to the plan's warnings and suggestions.
void WarnOfLosses(const image::Losses& losses, std::uint64_t packed, Plan& plan);

}  // namespace shardline::pack
