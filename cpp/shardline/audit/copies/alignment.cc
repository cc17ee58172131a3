#include "shardline/audit/copies/alignment.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <span>
#include <utility>
#include <vector>

namespace shardline::audit {
namespace {

constexpr float kLeastCoarseAgreement = 0.5;
constexpr std::size_t kStarts = 3;

template <int kSide>
struct Plane : std::array<float, std::size_t{kSide} * kSide> {
  static constexpr float kMiddle = (kSide - 1) / 2.0F;
};
using SketchPlane = Plane<kGlimpseSide>;

// An Affine in pixels, which count from the centre.
struct Warp {
  Affine affine;

  std::pair<float, float> operator()(float x, float y) const {
    return {(affine[0] * x) + (affine[1] * y) + affine[2],
            (affine[3] * x) + (affine[4] * y) + affine[5]};
  }

  Warp Inverse() const {
    const auto [a, b, right, c, d, down] = affine;
    const float area = (a * d) - (b * c);
    return {{d / area, -b / area, ((b * down) - (d * right)) / area, -c / area, a / area,
             ((c * right) - (a * down)) / area}};
  }
};

Affine WithShiftTimes(Affine affine, float factor) {
  affine[2] *= factor;
  affine[5] *= factor;
  return affine;
}

template <int kSide>
Plane<kSide> PlaneOf(std::span<const std::uint8_t> levels) {
  Plane<kSide> plane;
  std::ranges::copy(levels, plane.begin());
  return plane;
}

template <int kSide>
Plane<kSide> Blurred(Plane<kSide> plane, int passes) {
  for (int pass = 0; pass < 2 * passes; ++pass) {
    Plane<kSide> turned;  // Each pass blurs the rows, and turns them into columns.
    for (int y = 0; y < kSide; ++y) {
      const std::span row = std::span(plane).subspan(static_cast<std::size_t>(y) * kSide);
      for (int x = 0; x < kSide; ++x) {
        turned[(x * kSide) + y] =
            (row[std::max(x - 1, 0)] + (2 * row[x]) + row[std::min(x + 1, kSide - 1)]) / 4;
      }
    }
    plane = turned;
  }
  return plane;
}

// What lies between two blurs, at about unit contrast everywhere. So neither a change of brightness
// nor one strong edge, such as a border's or a watermark's, counts for much.
template <int kSide>
Plane<kSide> Band(const Plane<kSide>& plane, int fine, int coarse) {
  constexpr float kNoise = 4;  // Squared levels.
  Plane<kSide> band = Blurred(plane, fine);
  std::ranges::transform(band, Blurred(band, coarse - fine), band.begin(), std::minus());
  Plane<kSide> power;
  std::ranges::transform(band, power.begin(), [](float value) { return value * value; });
  std::ranges::transform(band, Blurred(power, 4), band.begin(), [](float value, float around) {
    return value / std::sqrt(around + kNoise);
  });
  return band;
}

struct Bands {
  explicit Bands(const Sketch& sketch)
      : shapes(Band(PlaneOf<kGlimpseSide>(sketch), 3, 14)),
        detail(Band(PlaneOf<kGlimpseSide>(sketch), 1, 3)) {}

  SketchPlane shapes;
  SketchPlane detail;
};

struct Sample {
  float value;
  float slope_x;
  float slope_y;
};

template <int kSide>
Sample SampleAt(const Plane<kSide>& plane, float x, float y) {
  constexpr float kMiddle = Plane<kSide>::kMiddle;
  const int column = std::min(static_cast<int>(x + kMiddle), kSide - 2);
  const int row = std::min(static_cast<int>(y + kMiddle), kSide - 2);
  const float right = x + kMiddle - static_cast<float>(column);
  const float down = y + kMiddle - static_cast<float>(row);
  const int at = (row * kSide) + column;
  const float top_slope = plane[at + 1] - plane[at];
  const float bottom_slope = plane[at + kSide + 1] - plane[at + kSide];
  const float top = plane[at] + (right * top_slope);
  const float slope_y = plane[at + kSide] + (right * bottom_slope) - top;
  return {top + (down * slope_y), top_slope + (down * (bottom_slope - top_slope)), slope_y};
}

// Visits each pixel of `part`, but for its edge, that has a place in `whole`.
template <int kSide, typename Visit>
int OverOverlap(const Plane<kSide>& part, const Plane<kSide>& whole, const Warp& warp,
                Visit visit) {
  constexpr float kMiddle = Plane<kSide>::kMiddle;
  int count = 0;
  for (int row = 1; row < kSide - 1; ++row) {
    for (int column = 1; column < kSide - 1; ++column) {
      const float x = static_cast<float>(column) - kMiddle;
      const float y = static_cast<float>(row) - kMiddle;
      const auto [u, v] = warp(x, y);
      const bool is_inside = std::abs(u) < kMiddle && std::abs(v) < kMiddle;  // Not if NaN.
      if (!is_inside) continue;
      visit(x, y, part[(row * kSide) + column], SampleAt(whole, u, v));
      ++count;
    }
  }
  return count;
}

struct Fit {
  float agreement;
  Warp warp;
};

// Tries each scale and shift on a sparse grid, with `part` as a crop of `whole` or of its mirror.
void SearchCoarsely(const SketchPlane& part, const SketchPlane& whole, std::vector<Fit>& fits) {
  constexpr int kSide = kGlimpseSide;
  constexpr float kMiddle = SketchPlane::kMiddle;
  constexpr int kPoints = 10;  // Each way, two pixels of `whole` apart.
  constexpr int kFirst = (kSide - (2 * kPoints)) / 2;
  for (const float scale : {1.0F, 0.89F, 0.79F, 0.7F}) {
    for (const float across : {scale, -scale}) {
      std::array<std::array<float, kPoints>, kPoints> patch{};
      float power = 1e-3F;
      for (int y = 0; y < kPoints; ++y) {
        for (int x = 0; x < kPoints; ++x) {
          const auto place = [](int point) {
            return static_cast<float>(kFirst + (2 * point)) - kMiddle;
          };
          patch[y][x] = SampleAt(part, place(x) / across, place(y) / scale).value;
          power += patch[y][x] * patch[y][x];
        }
      }
      Fit best{};
      for (int down = -kFirst; down <= kFirst; down += 2) {
        for (int right = -kFirst; right <= kFirst; right += 2) {
          float product = 0;
          float other = 1e-3F;
          for (int y = 0; y < kPoints; ++y) {
            for (int x = 0; x < kPoints; ++x) {
              const float value =
                  whole[((kFirst + down + (2 * y)) * kSide) + kFirst + right + (2 * x)];
              product += value * patch[y][x];
              other += value * value;
            }
          }
          const float agreement = product / std::sqrt(power * other);
          if (agreement <= best.agreement) continue;
          best = {agreement,
                  {{across, 0, static_cast<float>(right), 0, scale, static_cast<float>(down)}}};
        }
      }
      if (best.agreement >= kLeastCoarseAgreement) fits.push_back(best);
    }
  }
}

// One step of Lucas and Kanade's method. Each axis is solved by itself, which converges as well.
template <int kSide, typename Filter>
void Refine(const Plane<kSide>& part, const Plane<kSide>& whole, Warp& warp, Filter counts) {
  std::array<float, 6> pull{};
  std::array<float, 6> stiffness{};
  OverOverlap(part, whole, warp, [&](float x, float y, float wanted, Sample found) {
    if (!counts(x, y)) return;
    const std::array slopes = {found.slope_x * x, found.slope_x * y, found.slope_x,
                               found.slope_y * x, found.slope_y * y, found.slope_y};
    for (std::size_t i = 0; i < slopes.size(); ++i) {
      pull[i] += slopes[i] * (wanted - found.value);
      stiffness[i] += slopes[i] * slopes[i];
    }
  });
  for (std::size_t i = 0; i < pull.size(); ++i) warp.affine[i] += pull[i] / (stiffness[i] + 1);
}

struct Correlation {
  float product = 0;
  float power = 1e-3F;
  float other = 1e-3F;

  void Add(const Correlation& more) {
    product += more.product;
    power += more.power;
    other += more.other;
  }
  float Value() const { return product / std::sqrt(power * other); }
};

// Edits keep about half of a picture or more, and hardly shear it.
float Judge(const SketchPlane& part, const SketchPlane& whole, const Warp& warp) {
  Correlation all;
  const int overlap = OverOverlap(part, whole, warp, [&](float, float, float wanted, Sample found) {
    all.Add({wanted * found.value, wanted * wanted, found.value * found.value});
  });
  const auto& affine = warp.affine;
  const float area = std::abs((affine[0] * affine[4]) - (affine[1] * affine[3]));
  // A nearly flat picture has too little detail to tell by.
  const float least_power = 0.05F * static_cast<float>(overlap);
  const bool is_enough = 2 * overlap >= kGlimpseSide * kGlimpseSide && area >= 0.35F &&
                         std::min(all.power, all.other) >= least_power;
  return is_enough ? all.Value() : 0;
}

Alignment Refined(const Bands& part, const Bands& whole, Warp warp) {
  const auto everywhere = [](float, float) { return true; };
  for (int step = 0; step < 4; ++step) Refine(part.shapes, whole.shapes, warp, everywhere);
  for (int step = 0; step < 3; ++step) Refine(part.detail, whole.detail, warp, everywhere);
  return {Judge(part.detail, whole.detail, warp), WithShiftTimes(warp.affine, 2.0F / kGlimpseSide)};
}

Alignment AlignAsPart(const Bands& part, const Bands& whole) {
  std::vector<Fit> fits;
  SearchCoarsely(part.shapes, whole.shapes, fits);
  std::ranges::stable_sort(fits, std::greater(), &Fit::agreement);
  fits.resize(std::min(fits.size(), kStarts));
  Alignment best;
  for (const Fit& fit : fits) {
    best = std::ranges::max(best, Refined(part, whole, fit.warp), {}, &Alignment::agreement);
  }
  return best;
}

}  // namespace

Sketch SketchOf(const Glimpse& glimpse) {
  Sketch sketch;
  for (std::size_t i = 0; i < sketch.size(); ++i) sketch[i] = Brightness(&glimpse[3 * i]) / 256;
  return sketch;
}

bool AgreeExactly(const Sketch& first, const Sketch& second, unsigned turn) {
  struct Spread {
    void Add(int value) {
      sum += value;
      squares += value * value;
    }
    double Deviation() const {
      const double mean = static_cast<double>(sum) / sizeof(Sketch);
      return std::sqrt((static_cast<double>(squares) / sizeof(Sketch)) - (mean * mean));
    }
    int sum = 0;
    int squares = 0;
  };
  constexpr unsigned kLast = kGlimpseSide - 1;
  const unsigned reversed = ((turn & 1U) * kLast) + ((turn >> 1U & 1U) * kLast * kGlimpseSide);
  Spread levels;
  Spread differences;
  for (unsigned i = 0; i < first.size(); ++i) {
    const unsigned swapped = (i % kGlimpseSide * kGlimpseSide) + (i / kGlimpseSide);
    levels.Add(first[i]);
    differences.Add(first[i] - second[((turn & 4U) != 0 ? swapped : i) ^ reversed]);
  }
  return differences.Deviation() <= 0.05 * (levels.Deviation() + 4);
}

Alignment Align(const Sketch& first, const Sketch& second) {
  const Bands one(first);
  const Bands other(second);
  Alignment reversed = AlignAsPart(other, one);
  reversed.is_reversed = true;
  return std::ranges::max(AlignAsPart(one, other), reversed, {}, &Alignment::agreement);
}

Alignment Align(const Sketch& first, const Sketch& second, const Affine& roughly) {
  return Refined(Bands(first), Bands(second), {WithShiftTimes(roughly, kGlimpseSide / 2.0F)});
}

float CloseAgreement(const CloseUp& first, const CloseUp& second, const Alignment& alignment) {
  constexpr float kMiddle = Plane<kCloseUpSide>::kMiddle;
  const auto part = PlaneOf<kCloseUpSide>(alignment.is_reversed ? second : first);
  auto whole = PlaneOf<kCloseUpSide>(alignment.is_reversed ? first : second);
  const Warp back = Warp{WithShiftTimes(alignment.warp, kCloseUpSide / 2.0F)}.Inverse();
  // Detail is compared at one scale, so the part is laid over the whole first.
  Plane<kCloseUpSide> laid;
  for (int row = 0; row < kCloseUpSide; ++row) {
    for (int column = 0; column < kCloseUpSide; ++column) {
      const auto [u, v] =
          back(static_cast<float>(column) - kMiddle, static_cast<float>(row) - kMiddle);
      laid[(row * kCloseUpSide) + column] =
          SampleAt(part, std::clamp(u, -kMiddle, kMiddle), std::clamp(v, -kMiddle, kMiddle)).value;
    }
  }
  // The part's edge may lie on a border, whose contrast would outweigh the picture.
  const auto is_inside = [&](float x, float y) {
    constexpr float kMargin = 7;
    const auto [u, v] = back(x, y);
    return std::max(std::abs(u), std::abs(v)) < kMiddle - kMargin;
  };
  Warp rest{{1, 0, 0, 0, 1, 0}};
  const auto laid_shapes = Band(laid, 4, 12);
  const auto whole_shapes = Band(whole, 4, 12);
  for (int step = 0; step < 6; ++step) Refine(laid_shapes, whole_shapes, rest, is_inside);
  laid = Band(laid, 1, 3);
  whole = Band(whole, 1, 3);
  for (int step = 0; step < 6; ++step) Refine(laid, whole, rest, is_inside);

  constexpr int kTileSide = 8;
  constexpr int kTiles = kCloseUpSide / kTileSide;
  std::array<Correlation, std::size_t{kTiles} * kTiles> tiles;
  float all = 0;
  float pixels = 0;
  OverOverlap(laid, whole, rest, [&](float x, float y, float wanted, Sample found) {
    if (!is_inside(x, y)) return;
    const auto tile = [&](float place) { return static_cast<int>(place + kMiddle) / kTileSide; };
    tiles[(tile(y) * kTiles) + tile(x)].Add(
        {wanted * found.value, wanted * wanted, found.value * found.value});
    ++pixels;
    all += (wanted * wanted) + (found.value * found.value);
  });
  constexpr float kBestShare = 0.75F;  // The rest may be a watermark.
  std::ranges::stable_sort(tiles, std::greater(), [](const Correlation& tile) {
    return tile.product / (tile.power + tile.other);
  });
  Correlation best;
  for (const Correlation& tile : tiles) {
    if (best.power + best.other < kBestShare * all) best.Add(tile);
  }
  // On a plain background there is little but outlines, which two lids or two bottles share.
  const bool is_plain = all < 0.7F * pixels;
  return best.Value() >= (is_plain ? 0.935F : 0.8F) ? best.Value() : 0;
}

}  // namespace shardline::audit
