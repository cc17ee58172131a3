#include "shardline/audit/copies/matching.h"

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <mutex>
#include <numeric>
#include <utility>

#include "shardline/audit/copies/disjoint_sets.h"
#include "shardline/base/threads/thread_pool.h"

namespace shardline::audit {
namespace {

// Each round sorts the pictures by a different random choice of their lowest, steadiest signs.
// Those that agree on kBucketBits are compared. Unrelated pictures almost never do, while copies
// that differ in a tenth of those signs still meet in some round nine times out of ten.
constexpr int kRounds = 32;
constexpr int kBucketBits = 24;
constexpr int kKeyBits =
    SignPicker::kBits;  // The rest put the likest side by side in a crowded bucket.
constexpr int kMostKeyDifference = 2;
constexpr std::size_t kMostNeighbours = 16;
constexpr int kMostRoundsAtOnce = 8;  // Each holds 32 bytes a picture.

// A picture or its mirror image.
struct View {
  std::uint32_t key;
  std::uint32_t picture : 31;
  std::uint32_t mirrored : 1;
};

void SortByKey(std::vector<View>& views) {
  constexpr int kDigitBits = 8;
  std::vector<View> sorted(views.size());
  for (int shift = 0; shift < kKeyBits; shift += kDigitBits) {
    const auto digit = [&](View view) { return view.key >> shift & ((1 << kDigitBits) - 1); };
    std::array<std::size_t, 1 << kDigitBits> starts{};
    for (const View view : views) ++starts[digit(view)];
    std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), std::size_t{0});
    for (const View view : views) sorted[starts[digit(view)]++] = view;
    views.swap(sorted);
  }
}

using Pairs = std::vector<std::pair<std::uint32_t, std::uint32_t>>;

Pairs MatchRound(std::span<const Likeness> pictures, const std::vector<std::uint32_t>& candidates,
                 std::span<const Sketch> sketches, int round) {
  const SignPicker picker(round);
  const std::uint32_t mirroring = picker.Key(kMirroredSigns);
  std::vector<View> views;
  views.reserve(2 * candidates.size());
  for (const std::uint32_t picture : candidates) {
    const std::uint32_t key = picker.Key(pictures[picture].signature.signs[0]);
    views.push_back({key, picture, 0});
    views.push_back({key ^ mirroring, picture, 1});
  }
  SortByKey(views);

  Pairs pairs;
  for (std::size_t i = 0; i < views.size(); ++i) {
    const View a = views[i];
    for (std::size_t j = i + 1; j < std::min(views.size(), i + 1 + kMostNeighbours); ++j) {
      const View b = views[j];
      if ((a.key ^ b.key) >> (kKeyBits - kBucketBits) != 0) break;
      const bool mirrored = a.mirrored != b.mirrored;
      // Fetching two signatures costs more than all else, and the rest of the key can rule it out.
      if (a.picture != b.picture && std::popcount(a.key ^ b.key) <= kMostKeyDifference &&
          LookAlike(pictures[a.picture].signature, pictures[b.picture].signature, mirrored) &&
          (sketches.empty() ||
           AgreeExactly(sketches[a.picture], sketches[b.picture], mirrored ? 1 : 0))) {
        pairs.emplace_back(std::uint32_t{a.picture}, std::uint32_t{b.picture});
        break;  // That one links to the next.
      }
    }
  }
  return pairs;
}

// Joins the pictures that have the same bytes, and returns one of each kind that is not blank.
std::vector<std::uint32_t> JoinExactCopies(std::span<const Likeness> pictures, DisjointSets& sets) {
  std::vector<std::pair<std::uint64_t, std::uint32_t>> by_bytes(pictures.size());
  for (std::uint32_t i = 0; i < pictures.size(); ++i) by_bytes[i] = {pictures[i].bytes_hash, i};
  std::ranges::sort(by_bytes);
  for (std::size_t i = 1; i < by_bytes.size(); ++i) {
    if (by_bytes[i].first == by_bytes[i - 1].first)
      sets.Join(by_bytes[i].second, by_bytes[i - 1].second);
  }
  std::vector<std::uint32_t> distinct;
  for (std::uint32_t i = 0; i < pictures.size(); ++i) {
    if (sets.Find(i) == i && !pictures[i].blank) distinct.push_back(i);
  }
  return distinct;
}

}  // namespace

std::vector<Copies> FindCopies(std::span<const Likeness> pictures, int threads, Progress* progress,
                               std::span<const Sketch> sketches) {
  if (progress != nullptr) progress->Begin("Matching", pictures.size());
  DisjointSets sets(pictures.size());
  const std::vector<std::uint32_t> candidates = JoinExactCopies(pictures, sets);
  std::mutex mutex;
  ParallelFor(kRounds, std::min(threads, kMostRoundsAtOnce), [&](std::size_t round) {
    const Pairs pairs = MatchRound(pictures, candidates, sketches, static_cast<int>(round));
    const std::scoped_lock lock(mutex);
    for (const auto& [a, b] : pairs) sets.Join(a, b);
    // Every round looks at all the pictures, and counts for its share of them.
    const auto done_after = [&](std::size_t rounds) { return pictures.size() * rounds / kRounds; };
    if (progress != nullptr) progress->Advance(done_after(round + 1) - done_after(round));
  });

  std::map<std::uint32_t, Copies> by_first;
  for (std::uint32_t i = 0; i < pictures.size(); ++i) {
    const std::uint32_t first = sets.Find(i);
    if (first != i) by_first.try_emplace(first, Copies{first}).first->second.push_back(i);
  }
  std::vector<Copies> groups;
  groups.reserve(by_first.size());
  for (auto& [first, copies] : by_first) groups.push_back(std::move(copies));
  return groups;
}

}  // namespace shardline::audit
