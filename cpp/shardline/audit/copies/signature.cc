#include "shardline/audit/copies/signature.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <numeric>

#include "shardline/base/random.h"

namespace shardline::audit {
namespace {

constexpr int kFrequencies = 16;
constexpr int kCells = 4;

// Of 256 signs, unrelated photos differ in 128 and seldom in under 90.
constexpr int kMostDifferentSigns = 40;
constexpr int kMostColourDifference = 12;
constexpr int kMostBlankRange = 4;

using Frequencies = std::array<float, kFrequencies>;

// By pixel, then frequency. Rounded, so that every maths library gives the same.
const std::array<Frequencies, kGlimpseSide>& Cosines() {
  static const auto cosines = [] {
    std::array<Frequencies, kGlimpseSide> table{};
    for (int x = 0; x < kGlimpseSide; ++x) {
      for (int k = 0; k < kFrequencies; ++k) {
        const double wave = std::cos((x + 0.5) * k * std::numbers::pi / kGlimpseSide);
        table[x][k] = static_cast<float>(std::round(4096 * wave) / 4096 / 4);
      }
    }
    return table;
  }();
  return cosines;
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

Spectrum SpectrumOf(const Levels& levels) {
  constexpr float kNoise = 1;
  const auto& cosines = Cosines();
  std::array<Frequencies, kFrequencies> amplitudes{};
  for (int y = 0; y < kGlimpseSide; ++y) {
    Frequencies row{};
    for (int x = 0; x < kGlimpseSide; ++x) {
      const float level = levels[(y * kGlimpseSide) + x];
      for (int u = 0; u < kFrequencies; ++u) row[u] += level * cosines[x][u];
    }
    for (int v = 0; v < kFrequencies; ++v) {
      const float wave = cosines[y][v];
      for (int u = 0; u < kFrequencies; ++u) amplitudes[v][u] += row[u] * wave;
    }
  }
  Spectrum spectrum;
  for (int v = 0; v < kFrequencies; ++v) {
    for (int u = 0; u < kFrequencies; ++u) {
      const int word = (v / 8 * 2) + (u / 8);
      const int bit = (v % 8 * 8) + (u % 8);
      spectrum.signs[word] |= std::uint64_t{amplitudes[v][u] > 0} << bit;
      spectrum.clear[word] |= std::uint64_t{std::abs(amplitudes[v][u]) > kNoise} << bit;
    }
  }
  return spectrum;
}

SignPicker::SignPicker(int seed) {
  std::array<int, 63> places{};
  std::iota(places.begin(), places.end(), 1);  // The sign of the mean says nothing.
  Random{static_cast<std::uint64_t>(seed)}.Shuffle(places);
  for (int i = 0; i < kBits; ++i) {
    for (unsigned byte = 0; byte < 256; ++byte) {
      tables_[places[i] / 8][byte] |= (byte >> places[i] % 8 & 1) << i;
    }
  }
}

Signature SignatureOf(const Glimpse& glimpse) {
  constexpr int kCellSide = kGlimpseSide / kCells;
  Levels levels;
  for (std::size_t i = 0; i < levels.size(); ++i) {
    levels[i] = static_cast<float>(Brightness(&glimpse[3 * i])) / 256;
  }
  Signature signature{.signs = SpectrumOf(levels).signs};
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
