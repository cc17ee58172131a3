#include "shardline/loader/order/spread.h"

#include <algorithm>
#include <functional>
#include <limits>
#include <utility>

namespace shardline::loader {
namespace {

using Repeats = std::span<const Draw>;  // Neighbouring draws of one record.

std::vector<Repeats> ByRecord(std::span<const Draw> draws) {
  std::vector<Repeats> records;
  for (std::size_t first = 0, end = 1; end <= draws.size(); ++end) {
    if (end < draws.size() && draws[end].id == draws[first].id) continue;
    records.push_back(draws.subspan(first, end - first));
    first = end;
  }
  return records;
}

// Merges sequences, each in its order and at an even pace from a random start.
class EvenMerge {
 public:
  explicit EvenMerge(Random& random) : random_(random) {}

  void Add(std::span<const Draw> draws) {
    if (draws.empty()) return;
    const std::uint64_t pace = std::numeric_limits<std::uint64_t>::max() / draws.size();
    const std::uint64_t start = random_.Below(pace);
    for (std::size_t i = 0; i < draws.size(); ++i)
      timed_.emplace_back(start + (i * pace), draws[i]);
  }

  void MoveTo(std::vector<Draw>& merged) {
    std::ranges::stable_sort(timed_, {}, &Timed::first);
    for (const Timed& each : std::exchange(timed_, {})) merged.push_back(each.second);
  }

 private:
  using Timed = std::pair<std::uint64_t, Draw>;

  Random& random_;
  std::vector<Timed> timed_;
};

}  // namespace

Spread SpreadOverLane(std::span<const Draw> stored, const SpreadLimits& limits, Random& random) {
  const std::vector<Repeats> records = ByRecord(stored);
  std::vector<Repeats> residents;
  for (const Repeats repeats : records) {
    if (repeats.size() > 1 && limits.residents_at_once > 0) residents.push_back(repeats);
  }
  random.Shuffle(residents);
  std::ranges::stable_sort(residents, std::greater(), &Repeats::size);
  residents.resize(std::min<std::size_t>(residents.size(), limits.residents));
  Spread spread;
  for (const Repeats repeats : residents) spread.residents.push_back(repeats.front().id);
  std::ranges::sort(spread.residents);
  random.Shuffle(residents);

  std::vector<std::vector<Draw>> blocks;
  for (const Repeats repeats : records) {
    if (std::ranges::binary_search(spread.residents, repeats.front().id)) continue;
    if (blocks.empty() || blocks.back().size() >= limits.block) blocks.emplace_back();
    blocks.back().insert(blocks.back().end(), repeats.begin(), repeats.end());
  }
  random.Shuffle(blocks);
  std::vector<Draw> streamed;
  for (const auto& block : blocks) streamed.insert(streamed.end(), block.begin(), block.end());

  const std::uint64_t stretches =
      residents.empty() ? 1 : DivideUp(residents.size(), limits.residents_at_once);
  EvenMerge merge(random);
  for (std::uint64_t stretch = 0; stretch < stretches; ++stretch) {
    const auto share_of = [&](const auto& all) {
      const std::size_t first = all.size() * stretch / stretches;
      return std::span(all).subspan(first, (all.size() * (stretch + 1) / stretches) - first);
    };
    merge.Add(share_of(streamed));
    for (const Repeats repeats : share_of(residents)) merge.Add(repeats);
    merge.MoveTo(spread.draws);
  }
  return spread;
}

void SpreadOverRound(std::span<Draw> draws, Random& random) {
  std::ranges::stable_sort(draws, {}, &Draw::id);
  EvenMerge merge(random);
  for (const Repeats repeats : ByRecord(draws)) merge.Add(repeats);
  std::vector<Draw> merged;
  merge.MoveTo(merged);
  std::ranges::copy(merged, draws.begin());
}

}  // namespace shardline::loader
