#include "shardline/image/prepare/rendering.h"

#include <algorithm>

namespace shardline::image {

void Losses::Add(const Losses& more) {
  faint += more.faint;
  blank += more.blank;
  dark += more.dark;
  thinned += more.thinned;
  low = std::min(low, more.low);
  high = std::max(high, more.high);
  bands = std::min(bands, more.bands);
}

}  // namespace shardline::image
