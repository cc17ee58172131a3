#include "shardline/audit/copies/alignment.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <span>
#include <utility>
#include <vector>

namespace shardline::audit {
namespace {

constexpr int kSide = kGlimpseSide;
constexpr float kMiddle = (kSide - 1) / 2.0F;
constexpr float kLeastCoarseAgreement = 0.5;
constexpr std::size_t kStarts = 3;

using Plane = std::array<float, std::tuple_size_v<Sketch>>;

// Takes a place in one picture to the other. Places count from the centre.
struct Warp {
  std::array<float, 6> affine;

  std::pair<float, float> operator()(float x, float y) const {
    return {(affine[0] * x) + (affine[1] * y) + affine[2],
            (affine[3] * x) + (affine[4] * y) + affine[5]};
  }
};

Plane Blurred(Plane plane, int passes) {
  for (int pass = 0; pass < 2 * passes; ++pass) {
    Plane turned;  // Each pass blurs the rows, and turns them into columns.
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
Plane Band(const Plane& plane, int fine, int coarse) {
  constexpr float kNoise = 4;  // Squared levels.
  Plane band = Blurred(plane, fine);
  std::ranges::transform(band, Blurred(band, coarse - fine), band.begin(), std::minus());
  Plane power;
  std::ranges::transform(band, power.begin(), [](float value) { return value * value; });
  std::ranges::transform(band, Blurred(power, 4), band.begin(), [](float value, float around) {
    return value / std::sqrt(around + kNoise);
  });
  return band;
}

struct Bands {
  explicit Bands(const Sketch& sketch) {
    Plane plane;
    std::ranges::copy(sketch, plane.begin());
    shapes = Band(plane, 3, 14);
    detail = Band(plane, 1, 3);
  }

  Plane shapes;
  Plane detail;
};

struct Sample {
  float value;
  float slope_x;
  float slope_y;
};

bool IsInside(float x, float y) { return std::abs(x) < kMiddle && std::abs(y) < kMiddle; }

Sample SampleAt(const Plane& plane, float x, float y) {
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
template <typename Visit>
int OverOverlap(const Plane& part, const Plane& whole, const Warp& warp, Visit visit) {
  int count = 0;
  for (int row = 1; row < kSide - 1; ++row) {
    for (int column = 1; column < kSide - 1; ++column) {
      const float x = static_cast<float>(column) - kMiddle;
      const float y = static_cast<float>(row) - kMiddle;
      const auto [u, v] = warp(x, y);
      if (!IsInside(u, v)) continue;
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
void SearchCoarsely(const Plane& part, const Plane& whole, std::vector<Fit>& fits) {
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
void Refine(const Plane& part, const Plane& whole, Warp& warp) {
  std::array<float, 6> pull{};
  std::array<float, 6> stiffness{};
  OverOverlap(part, whole, warp, [&](float x, float y, float wanted, Sample found) {
    const std::array slopes = {found.slope_x * x, found.slope_x * y, found.slope_x,
                               found.slope_y * x, found.slope_y * y, found.slope_y};
    for (std::size_t i = 0; i < slopes.size(); ++i) {
      pull[i] += slopes[i] * (wanted - found.value);
      stiffness[i] += slopes[i] * slopes[i];
    }
  });
  for (std::size_t i = 0; i < pull.size(); ++i) warp.affine[i] += pull[i] / (stiffness[i] + 1);
}

// Edits keep about half of a picture or more, and hardly shear it.
float Judge(const Plane& part, const Plane& whole, const Warp& warp) {
  float product = 0;
  float power = 1e-3F;
  float other = 1e-3F;
  const int overlap = OverOverlap(part, whole, warp, [&](float, float, float wanted, Sample found) {
    product += wanted * found.value;
    power += wanted * wanted;
    other += found.value * found.value;
  });
  const auto& affine = warp.affine;
  const float area = std::abs((affine[0] * affine[4]) - (affine[1] * affine[3]));
  // A nearly flat picture has too little detail to tell by.
  const float least_power = 0.05F * static_cast<float>(overlap);
  if (2 * overlap < kSide * kSide || area < 0.35F || std::min(power, other) < least_power) return 0;
  return product / std::sqrt(power * other);
}

float AgreementAsPart(const Bands& part, const Bands& whole) {
  std::vector<Fit> fits;
  SearchCoarsely(part.shapes, whole.shapes, fits);
  std::ranges::stable_sort(fits, std::greater(), &Fit::agreement);
  fits.resize(std::min(fits.size(), kStarts));
  float best = 0;
  for (Fit& fit : fits) {
    for (int step = 0; step < 4; ++step) Refine(part.shapes, whole.shapes, fit.warp);
    for (int step = 0; step < 3; ++step) Refine(part.detail, whole.detail, fit.warp);
    best = std::max(best, Judge(part.detail, whole.detail, fit.warp));
  }
  return best;
}

}  // namespace

Sketch SketchOf(const Glimpse& glimpse) {
  Sketch sketch;
  for (std::size_t i = 0; i < sketch.size(); ++i) sketch[i] = Brightness(&glimpse[3 * i]) / 256;
  return sketch;
}

float Agreement(const Sketch& first, const Sketch& second) {
  const Bands one(first);
  const Bands other(second);
  return std::max(AgreementAsPart(one, other), AgreementAsPart(other, one));
}

}  // namespace shardline::audit
