#pragma once

// --range, --bands and --background, and the stop that leads to them.

#include <cstdint>
#include <string>

#include "shardline/base/error.h"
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

// What the rendering does to the images that have been looked at.
struct Harm {
  image::Losses losses = {};
  std::string examples = {};     // Each on a line of its own.
  double scale = 1;              // How many of the source's images each stands for.
  bool is_whole = false;         // They are all that could be harmed.
  bool has_begun = false;        // The dataset's folder holds this plan.
  bool has_both_shades = false;  // The opposite background would hide others.

  // Whether it is a matter of the options, rather than of a few odd files.
  bool IsTooMuch(const Plan& plan) const;
  // With the options that mend it.
  Error Stop(const Plan& plan) const;
};

// Adds to the plan's warnings, if many pictures are nearly black in their files too.
void WarnOfLosses(const image::Losses& losses, std::uint64_t packed, Plan& plan);

}  // namespace shardline::pack
