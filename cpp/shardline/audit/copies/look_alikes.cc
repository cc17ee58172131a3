#include "shardline/audit/copies/look_alikes.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <numeric>

#include "shardline/base/threads/thread_pool.h"

namespace shardline::audit {
namespace {

constexpr int kTablesForEachPart = 5;
constexpr std::size_t kEntriesEachSide = 6;
constexpr int kMostKeyBitsApart = 5;
constexpr int kFewestClearSigns = 80;  // A simpler picture resembles too many others.
constexpr float kCentre = 0.625F;      // Of each side.
constexpr int kMostDegrees = 30;
constexpr int kDegreesApart = 3;
constexpr Affine kUnturned = {1, 0, 0, 0, 1, 0};
constexpr Affine kInsideABorder = {0.87F, 0, 0, 0, 0.87F, 0};

// Of the middle `share` of the picture, seen through `warp`.
Spectrum ViewOf(const Miniature& picture, const Affine& warp, float share) {
  constexpr int kSide = Miniature::kSide;
  constexpr float kLast = kSide - 1.001F;
  const float step = share * kSide / kGlimpseSide;
  Levels levels;
  for (int row = 0; row < kGlimpseSide; ++row) {
    const float y = (static_cast<float>(row) - ((kGlimpseSide - 1) / 2.0F)) * step;
    for (int column = 0; column < kGlimpseSide; ++column) {
      const float x = (static_cast<float>(column) - ((kGlimpseSide - 1) / 2.0F)) * step;
      const float u = std::clamp((warp[0] * x) + (warp[1] * y) + ((kSide - 1) / 2.0F), 0.F, kLast);
      const float v = std::clamp((warp[3] * x) + (warp[4] * y) + ((kSide - 1) / 2.0F), 0.F, kLast);
      const int left = static_cast<int>(u);
      const int top = static_cast<int>(v);
      const auto along = [&](int line) {
        const std::uint8_t* pair = &picture.levels[(line * kSide) + left];
        return static_cast<float>(pair[0]) +
               ((u - static_cast<float>(left)) * static_cast<float>(pair[1] - pair[0]));
      };
      const float upper = along(top);
      levels[(row * kGlimpseSide) + column] =
          upper + ((v - static_cast<float>(top)) * (along(top + 1) - upper));
    }
  }
  return SpectrumOf(levels);
}

// The picture was turned before it was squeezed.
Affine Turning(int degrees, float aspect) {
  const auto rounded = [](double value) {
    return static_cast<float>(std::round(value * 4096) / 4096);
  };
  const float cosine = rounded(std::cos(degrees * std::numbers::pi / 180));
  const float sine = rounded(std::sin(degrees * std::numbers::pi / 180));
  return {cosine, -sine / aspect, 0, sine * aspect, cosine, 0};
}

std::uint64_t TransposedBits(std::uint64_t square) {
  for (const auto& [mask, shift] : {std::pair<std::uint64_t, int>(0x00aa'00aa'00aa'00aa, 7),
                                    {0x0000'cccc'0000'cccc, 14},
                                    {0x0000'0000'f0f0'f0f0, 28}}) {
    const std::uint64_t swapped = (square ^ (square >> shift)) & mask;
    square ^= swapped ^ (swapped << shift);
  }
  return square;
}

Signs Transposed(const Signs& bits) {
  return {TransposedBits(bits[0]), TransposedBits(bits[2]), TransposedBits(bits[1]),
          TransposedBits(bits[3])};
}

// Calls `visit` with the view in each of its eight orientations, which only move and negate signs.
template <typename Visit>
void ForEachOrientation(Spectrum view, Affine warp, Visit visit) {
  constexpr std::uint64_t kUpsideDownSigns = 0xff00'ff00'ff00'ff00;
  for (int orientation = 0; orientation < 8; ++orientation) {
    visit(view, warp, orientation > 0);
    const int axis = orientation % 2;
    for (std::uint64_t& word : view.signs) word ^= axis == 0 ? kMirroredSigns : kUpsideDownSigns;
    warp[axis] = -warp[axis];
    warp[3 + axis] = -warp[3 + axis];
    if (orientation != 3) continue;
    view = {Transposed(view.signs), Transposed(view.clear)};
    warp = {warp[1], warp[0], 0, warp[4], warp[3], 0};
  }
}

int CountOf(const Signs& bits) {
  int count = 0;
  for (const std::uint64_t word : bits) count += std::popcount(word);
  return count;
}

float Distance(const Spectrum& view, Signs other) {
  for (std::size_t i = 0; i < other.size(); ++i)
    other[i] = (other[i] ^ view.signs[i]) & view.clear[i];
  return static_cast<float>(CountOf(other)) / static_cast<float>(CountOf(view.clear));
}

// Leaves the nearest for each print.
void KeepNearest(std::vector<Match>& matches) {
  std::ranges::stable_sort(
      matches, {}, [](const Match& match) { return std::pair(match.print, match.distance); });
  for (std::size_t i = matches.size(); i-- > 1;) {
    if (matches[i].print != matches[i - 1].print) continue;
    matches[i - 1].whole_distance =
        std::min(matches[i - 1].whole_distance, matches[i].whole_distance);
  }
  matches.erase(std::ranges::unique(matches, {}, &Match::print).begin(), matches.end());
}

}  // namespace

Print PrintOf(const Miniature& picture, std::uint64_t bytes_hash, std::uint64_t labels_hash) {
  return {bytes_hash, labels_hash, ViewOf(picture, kUnturned, 1).signs,
          ViewOf(picture, kUnturned, kCentre).signs};
}

LookAlikes::LookAlikes(std::span<const Print> prints, int threads)
    : prints_(prints),
      start_shift_(SignPicker::kBits - static_cast<int>(std::bit_width((prints.size() / 4) | 1))) {
  for (int seed = 0; seed < 2 * kTablesForEachPart; ++seed) {
    tables_.push_back({SignPicker(seed), seed % 2 == 0 ? &Print::whole : &Print::centre});
  }
  ParallelFor(tables_.size(), threads, [&](std::size_t number) {
    Table& table = tables_[number];
    table.entries.resize(prints.size());
    table.starts.resize((std::size_t{1} << (SignPicker::kBits - start_shift_)) + 1);
    for (std::size_t i = 0; i < prints.size(); ++i) {
      const std::uint64_t key = table.picker.Key((prints[i].*table.part)[0]);
      table.entries[i] = key << 32 | i;
      ++table.starts[(key >> start_shift_) + 1];
    }
    std::ranges::sort(table.entries);
    std::partial_sum(table.starts.begin(), table.starts.end(), table.starts.begin());
  });
}

std::vector<Match> LookAlikes::Find(const Miniature& picture) const {
  std::vector<Match> matches;
  std::vector<Probe> probes;
  const auto search = [&](Signs Print::* part, const Affine& turning, float share) {
    const Spectrum upright = ViewOf(picture, turning, share);
    if (CountOf(upright.clear) < kFewestClearSigns) return;
    probes.clear();
    ForEachOrientation(upright, turning,
                       [&](const Spectrum& view, const Affine& warp, bool turned) {
                         for (const Table& table : tables_) {
                           if (table.part != part) continue;
                           probes.push_back({&table,
                                             view,
                                             table.picker.Key(view.signs[0]),
                                             {.is_turned = turned, .warp = warp}});
                         }
                       });
    Search(probes, matches);
  };
  search(&Print::whole, kUnturned, 1);
  search(&Print::centre, kInsideABorder, kCentre);
  for (int degrees = -kMostDegrees; degrees <= kMostDegrees; degrees += kDegreesApart) {
    search(&Print::centre, Turning(degrees, picture.aspect), kCentre);
  }
  KeepNearest(matches);
  return matches;
}

// Large tables are in no cache, so each step asks for what the next will read, for all the probes.
void LookAlikes::Search(std::span<const Probe> probes, std::vector<Match>& matches) const {
  const auto start_of = [&](const Probe& probe) {
    return &probe.table->starts[probe.key >> start_shift_];
  };
  for (const Probe& probe : probes) __builtin_prefetch(start_of(probe));
  for (const Probe& probe : probes) {
    const std::vector<std::uint64_t>& entries = probe.table->entries;
    const std::size_t start = *start_of(probe);
    for (const std::size_t at :
         {start - std::min(start, kEntriesEachSide), start, start + (2 * kEntriesEachSide)})
      __builtin_prefetch(entries.data() + std::min(at, entries.size()));
  }
  std::vector<std::pair<const Probe*, std::uint32_t>> candidates;
  candidates.reserve(probes.size() * 2 * kEntriesEachSide);
  for (const Probe& probe : probes) {
    const std::vector<std::uint64_t>& entries = probe.table->entries;
    const std::uint32_t* const range = start_of(probe);
    const auto first = entries.begin();
    const std::size_t at =
        std::lower_bound(first + range[0], first + range[1], probe.key << 32) - first;
    const std::size_t end = std::min(at + kEntriesEachSide, entries.size());
    for (std::size_t i = at - std::min(at, kEntriesEachSide); i < end; ++i) {
      // Fetching a print costs more than all else, and the key can rule it out.
      if (std::popcount((entries[i] >> 32) ^ probe.key) > kMostKeyBitsApart) continue;
      candidates.emplace_back(&probe, static_cast<std::uint32_t>(entries[i]));
      __builtin_prefetch(&(prints_[candidates.back().second].*probe.table->part));
    }
  }
  for (const auto& [probe, print] : candidates) {
    const float distance = Distance(probe->view, prints_[print].*probe->table->part);
    if (distance > kFarthest) continue;
    Match& found = matches.emplace_back(probe->found);
    found.print = print;
    found.distance = distance;
    if (probe->table->part == &Print::whole) found.whole_distance = distance;
  }
}

}  // namespace shardline::audit
