#pragma once

// The stop that leads to --range, --bands and --background.

#include <cstdint>
#include <string>
#include <string_view>

#include "shardline/base/error.h"
#include "shardline/image/rendering.h"
#include "shardline/pack/plan.h"

namespace shardline::pack {

// What the rendering does to the images that have been looked at.
struct Harm {
  image::Losses losses = {};
  image::Losses narrow = {};     // Of the faint and the dim alone.
  std::string example = {};      // The first that is ruined.
  double scale = 1;              // How many of the source's images each stands for.
  bool is_whole = false;         // They are all that could be harmed.
  bool has_begun = false;        // The dataset's folder holds this plan.
  bool has_both_shades = false;  // The opposite background would hide others.

  // Takes one image's losses, and why it is rejected if it is.
  void Add(const image::Losses& more, std::string_view name = {}, std::string_view detail = {});

  // Otherwise they are only those met so far.
  bool IsCounted() const { return is_whole || scale > 1; }
  // Whether it is a matter of the options, rather than of a few odd files.
  bool IsTooMuch(const Plan& plan) const;
  // With the options that mend it.
  Error Stop(const Plan& plan) const;
};

// Adds to the plan's warnings, if many pictures are nearly black in their files too.
void WarnOfLosses(const image::Losses& losses, std::uint64_t packed, Plan& plan);

}  // namespace shardline::pack
