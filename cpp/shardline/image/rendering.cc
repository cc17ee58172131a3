#include "shardline/image/rendering.h"

#include <fmt/core.h>

#include <algorithm>

namespace shardline::image {

void Losses::Add(const Losses& more) {
  ruined += more.ruined;
  faint += more.faint;
  blank += more.blank;
  thinned += more.thinned;
  dark += more.dark;
  bands = std::min(bands, more.bands);
  wide += more.wide;
  dim += more.dim;
  low = std::min(low, more.low);
  high = std::max(high, more.high);
  capacity = std::min(capacity, more.capacity);
}

void RequireSurvival(Losses losses, const Rendering& rendering) {
  if (losses.faint + losses.blank + losses.thinned == 0) return;
  losses.ruined = 1;
  if (losses.thinned > 0) {
    throw Ruined(reason::kExtraBands,
                 fmt::format("it has {} bands, and needs --bands in pack to say which to show",
                             losses.bands),
                 losses);
  }
  std::string cause =
      "it is transparent and matches its background, so it needs another --background in pack";
  if (losses.faint > 0) {
    cause = fmt::format("its samples run from {:.7g} to {:.7g}, ", losses.low, losses.high);
    cause += rendering.range ? fmt::format("outside the --range {},{} given to pack",
                                           rendering.range->low, rendering.range->high)
                             : "so it needs --range in pack to say what is black and white";
  }
  throw Ruined(reason::kBlank, "nothing would be seen of it: " + cause, losses);
}

}  // namespace shardline::image
