#pragma once

// From what a file holds to 8-bit grey or RGB, and what is lost on the way.

#include <array>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "shardline/image/image.h"

namespace shardline::image {

using Colour = std::array<std::uint8_t, 3>;
inline constexpr Colour kWhite = {255, 255, 255};

inline bool IsGrey(Colour colour) { return colour[0] == colour[1] && colour[1] == colour[2]; }
inline Colour ContrastTo(Colour colour) { return colour[1] < 128 ? kWhite : Colour{}; }

struct SampleRange {
  double low = 0;
  double high = 0;

  bool operator==(const SampleRange&) const = default;
};

struct Rendering {
  // What becomes black and white, in images of more than 8 bits. By default, all that they can
  // hold.
  std::optional<SampleRange> range = {};
  std::vector<int> bands = {};  // One or three, counted from 1. By default, the file's colours.
  Colour background = kWhite;   // Behind transparency.

  bool operator==(const Rendering&) const = default;
};

// Counts images, so those of one image add up to a dataset's.
struct Losses {
  std::uint64_t ruined = 0;   // In any of the next three ways.
  std::uint64_t faint = 0;    // They use next to none of the range, or lie outside it.
  std::uint64_t blank = 0;    // They match their background.
  std::uint64_t thinned = 0;  // They lose bands, of which each has at least `bands`.
  std::uint64_t dark = 0;     // They are nearly black in the file too.
  int bands = std::numeric_limits<int>::max();

  // Images of more than 8 bits. Their samples run from `low` to `high`, and each has room for a
  // span of at least `capacity`.
  std::uint64_t wide = 0;
  std::uint64_t dim = 0;  // They are not faint, but leave their top two bits unused.
  double low = std::numeric_limits<double>::max();
  double high = std::numeric_limits<double>::lowest();
  double capacity = std::numeric_limits<double>::max();

  void Add(const Losses& more);
  bool operator==(const Losses&) const = default;
};

// The file is sound, but this rendering does not show its picture.
class Ruined : public BadImage {
 public:
  Ruined(const char* reason, const std::string& detail, const Losses& losses)
      : BadImage(reason, detail), losses_(losses) {}

  const Losses& losses() const { return losses_; }

 private:
  Losses losses_;
};

// Throws Ruined if the one image that has these losses is.
void RequireSurvival(Losses losses, const Rendering& rendering);

}  // namespace shardline::image
