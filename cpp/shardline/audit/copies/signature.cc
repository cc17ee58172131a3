#include "shardline/audit/copies/signature.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

namespace shardline::audit {
namespace {

constexpr int kFrequencies = 16;
constexpr int kCells = 4;

// Of 256 signs, unrelated photos differ in 128 and seldom in under 90.
constexpr int kMostDifferentSigns = 40;
constexpr int kMostColourDifference = 12;
constexpr int kMostBlankRange = 4;

using Spectrum = std::array<std::int64_t, kFrequencies>;

// By pixel, then frequency. Integers, so that every CPU finds the same signs.
const std::array<Spectrum, kGlimpseSide>& Cosines() {
  static const auto cosines = [] {
    std::array<Spectrum, kGlimpseSide> table{};
    for (int x = 0; x < kGlimpseSide; ++x) {
      for (int k = 0; k < kFrequencies; ++k) {
        table[x][k] = std::lround(4096 * std::cos((x + 0.5) * k * std::numbers::pi / kGlimpseSide));
      }
    }
    return table;
  }();
  return cosines;
}

std::array<std::uint64_t, 4> SignsOf(const Glimpse& glimpse) {
  const auto& cosines = Cosines();
  std::array<Spectrum, kFrequencies> spectrum{};
  for (int y = 0; y < kGlimpseSide; ++y) {
    Spectrum row{};
    for (int x = 0; x < kGlimpseSide; ++x) {
      const int brightness = Brightness(&glimpse[(y * kGlimpseSide + x) * 3]);
      for (int u = 0; u < kFrequencies; ++u) row[u] += brightness * cosines[x][u];
    }
    for (int v = 0; v < kFrequencies; ++v) {
      for (int u = 0; u < kFrequencies; ++u) spectrum[v][u] += row[u] * cosines[y][v];
    }
  }
  std::array<std::uint64_t, 4> signs{};
  for (int v = 0; v < kFrequencies; ++v) {
    for (int u = 0; u < kFrequencies; ++u) {
      signs[v / 8 * 2 + u / 8] |= std::uint64_t{spectrum[v][u] > 0} << (v % 8 * 8 + u % 8);
    }
  }
  return signs;
}

bool IsGrey(const Signature& signature) {
  return std::ranges::all_of(signature.colours, [](const auto& row) {
    return std::ranges::all_of(
        row, [](const auto& rgb) { return std::ranges::max(rgb) - std::ranges::min(rgb) <= 2; });
  });
}

int ColourDifference(const Signature& a, const Signature& b, bool mirrored) {
  const bool brightness_only = IsGrey(a) || IsGrey(b);
  int most = 0;
  for (int y = 0; y < kCells; ++y) {
    for (int x = 0; x < kCells; ++x) {
      const auto& ours = a.colours[y][x];
      const auto& theirs = b.colours[y][mirrored ? kCells - 1 - x : x];
      most = std::max(most, std::abs(Brightness(ours.data()) - Brightness(theirs.data())) / 256);
      if (brightness_only) continue;
      for (int c = 0; c < 3; ++c) most = std::max(most, std::abs(ours[c] - theirs[c]));
    }
  }
  return most;
}

}  // namespace

Signature SignatureOf(const Glimpse& glimpse) {
  constexpr int kCellSide = kGlimpseSide / kCells;
  Signature signature{.signs = SignsOf(glimpse)};
  for (int cell = 0; cell < kCells * kCells; ++cell) {
    std::array<int, 3> sums{};
    for (int i = 0; i < kCellSide * kCellSide; ++i) {
      const int y = cell / kCells * kCellSide + i / kCellSide;
      const int x = cell % kCells * kCellSide + i % kCellSide;
      for (int c = 0; c < 3; ++c) sums[c] += glimpse[(y * kGlimpseSide + x) * 3 + c];
    }
    std::ranges::transform(sums, signature.colours[cell / kCells][cell % kCells].begin(),
                           [](int sum) { return sum / (kCellSide * kCellSide); });
  }
  return signature;
}

bool LookAlike(const Signature& a, const Signature& b, bool mirrored) {
  int different = 0;
  for (std::size_t i = 0; i < a.signs.size(); ++i) {
    different += std::popcount(a.signs[i] ^ b.signs[i] ^ (mirrored ? kMirroredSigns : 0));
  }
  return different <= kMostDifferentSigns &&
         ColourDifference(a, b, mirrored) <= kMostColourDifference;
}

bool IsBlank(const Glimpse& glimpse) {
  std::array<std::uint8_t, 3> least{255, 255, 255};
  std::array<std::uint8_t, 3> most{};
  for (std::size_t i = 0; i < glimpse.size(); ++i) {
    least[i % 3] = std::min(least[i % 3], glimpse[i]);
    most[i % 3] = std::max(most[i % 3], glimpse[i]);
  }
  return std::ranges::equal(most, least, [](int a, int b) { return a - b <= kMostBlankRange; });
}

}  // namespace shardline::audit
