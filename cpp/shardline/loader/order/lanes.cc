#include "shardline/loader/order/lanes.h"

#include <algorithm>
#include <functional>
#include <limits>
#include <map>
#include <numeric>
#include <span>
#include <utility>

#include "shardline/base/random.h"

namespace shardline::loader {
namespace {

// What a read by itself counts as, so that a window has at most a few thousand.
constexpr std::uint64_t kLeastReadBytes = 32 << 10;

// Gaps up to these are read through. Sampling passes over records everywhere, and may read the
// whole split; a few ids should cost little.
constexpr std::uint64_t kSubsetGapBytes = 256 << 10;
constexpr std::uint64_t kSampleGapBytes = 1 << 20;

// At most one record for this many draws is resident, since it may be read twice.
constexpr std::uint64_t kDrawsPerResident = 16;

std::uint64_t ElasticLanes(const Options& options) {
  return std::gcd(std::int64_t{options.batch_size} * options.hosts, kElasticHosts);
}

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

struct SpreadLimits {
  std::uint64_t block = 1;  // Draws that are read together.
  std::uint64_t residents = 0;
  std::uint64_t residents_at_once = 0;
};

struct Spread {
  std::vector<Draw> draws;
  std::vector<std::int64_t> residents;
};

// Shuffles a lane's draws by blocks, and keeps the repeats of a sampled record apart. The records
// that repeat most become residents, whose draws lie evenly over as long a stretch of the lane as
// has `residents_at_once` of them.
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

// Shuffles draws so that those of each record lie evenly among the rest.
void SpreadOverRound(std::span<Draw> draws, Random& random) {
  std::ranges::stable_sort(draws, {}, &Draw::id);
  EvenMerge merge(random);
  for (const Repeats repeats : ByRecord(draws)) merge.Add(repeats);
  std::vector<Draw> merged;
  merge.MoveTo(merged);
  std::ranges::copy(merged, draws.begin());
}

class LaneOrder final : public EpochOrder {
 public:
  LaneOrder(const dataset::SplitInfo& split, Tape tape, Lanes lanes, const OrderKey& key)
      : EpochOrder(split),
        tape_(std::move(tape)),
        starts_(std::move(lanes.starts)),
        key_(key),
        turn_(key.shuffle ? Random{kTurnStream, key.seed, key.epoch}.Below(tape_.size) : 0),
        record_bytes_(std::max<std::uint64_t>(1, split.Bytes() / split.Records())),
        widest_gap_((tape_.sampled ? kSampleGapBytes : kSubsetGapBytes) / record_bytes_),
        lane_bytes_(kWindowBytes / lanes.most_on_a_host) {
    const std::uint64_t draw_bytes = DrawBytes();
    const std::uint64_t rounds = SizeRounds(draw_bytes);
    const std::size_t count = (starts_.size() - 1) / key.hosts;
    for (std::size_t i = 0; i < count; ++i) AddLane((key.host * count) + i, rounds);

    // One round of huge records may be too much for a window.
    const std::uint64_t fit = std::max<std::uint64_t>(1, kWindowBytes / draw_bytes);
    const std::uint64_t rounds_each = std::max<std::uint64_t>(1, fit / (count * round_));
    const std::uint64_t lanes_each = round_ == 1 ? fit : count;
    for (std::uint64_t round = 0; round < rounds; round += rounds_each) {
      for (std::size_t lane = 0; lane < count; lane += lanes_each) {
        const Part part{lane, std::min<std::size_t>(count, lane + lanes_each), round * round_,
                        (round + rounds_each) * round_};
        if (Length(lanes_[lane].number) > part.from) parts_.push_back(part);
      }
    }
    AddWindows();
  }

  std::vector<Draw> Draws(std::size_t window) const override {
    const Part& part = parts_[window];
    std::vector<std::vector<Draw>> columns;
    columns.reserve(part.end_lane - part.first_lane);
    for (const Lane& lane : LanesIn(part)) columns.push_back(Mixed(lane, part));
    std::vector<Draw> draws;
    for (std::size_t row = 0; row < columns.front().size(); ++row) {
      for (const std::vector<Draw>& column : columns) {
        if (row < column.size()) draws.push_back(column[row]);
      }
    }
    return draws;
  }

 private:
  struct Lane {
    std::uint64_t number = 0;
    std::vector<std::uint64_t> blocks = {};  // The order of the full ones. A short one comes last.
    std::vector<Draw> draws = {};            // Under sampling, in place of `blocks`.
  };

  // The same draws of some of this host's lanes.
  struct Part {
    std::size_t first_lane = 0;
    std::size_t end_lane = 0;
    std::uint64_t from = 0;
    std::uint64_t to = 0;
  };

  // No lane is longer than the one before it.
  std::uint64_t Length(std::uint64_t lane) const { return starts_[lane + 1] - starts_[lane]; }

  std::span<const Lane> LanesIn(const Part& part) const {
    return std::span(lanes_).subspan(part.first_lane, part.end_lane - part.first_lane);
  }

  // The mean bytes read for a draw, with the gaps that are read through.
  std::uint64_t DrawBytes() const {
    std::uint64_t bytes = 0;
    for (std::size_t i = 1; i < tape_.ids.size(); ++i) {
      const std::uint64_t step = tape_.ids[i] - tape_.ids[i - 1];
      bytes += step <= widest_gap_ + 1 ? step * record_bytes_ : LoneBytes();
    }
    return std::max(record_bytes_, bytes / tape_.size);
  }

  std::uint64_t LoneBytes() const { return std::max(record_bytes_, kLeastReadBytes); }

  // Rounds of equal size, so that the last mixes as well as the others, and of whole blocks.
  std::uint64_t SizeRounds(std::uint64_t draw_bytes) {
    const auto draws_in = [&](std::uint64_t bytes) {
      return std::max<std::uint64_t>(1, bytes / draw_bytes);
    };
    const std::uint64_t even = DivideUp(Length(0), DivideUp(Length(0), draws_in(lane_bytes_)));
    const std::uint64_t blocks = DivideUp(even, draws_in(kBlockBytes));
    block_ = DivideUp(even, blocks);
    round_ = block_ * blocks;
    return DivideUp(Length(0), round_);
  }

  std::uint64_t Position(std::uint64_t lane, std::uint64_t draw) const {
    return (turn_ + starts_[lane] + draw) % tape_.size;
  }

  void AddLane(std::uint64_t number, std::uint64_t rounds) {
    Lane& lane = lanes_.emplace_back(Lane{number});
    Random random{kLaneStream, key_.seed, key_.epoch, number};
    if (!tape_.sampled) {
      lane.blocks.resize(Length(number) / block_);
      std::iota(lane.blocks.begin(), lane.blocks.end(), 0);
      if (key_.shuffle) random.Shuffle(lane.blocks);
      return;
    }
    std::vector<Draw> stored(Length(number));
    for (std::uint64_t i = 0; i < stored.size(); ++i) {
      const auto at = tape_.ids.begin() + static_cast<std::ptrdiff_t>(Position(number, i));
      const auto first = std::lower_bound(tape_.ids.begin(), at, *at);
      stored[i] = {*at, static_cast<std::uint64_t>(at - first)};
    }
    // A lane that goes round the whole tape may start and end among one record's repeats.
    std::ranges::stable_sort(stored, {}, &Draw::id);
    const SpreadLimits limits{.block = block_,
                              .residents = rounds > 1 ? stored.size() / kDrawsPerResident : 0,
                              .residents_at_once = lane_bytes_ / LoneBytes()};
    Spread spread = SpreadOverLane(stored, limits, random);
    lane.draws = std::move(spread.draws);
    for (const std::int64_t id : spread.residents) last_windows_[id] = 0;
  }

  // The place on the tape of a lane's draw, before its round is mixed. Not under sampling.
  std::uint64_t Unmixed(const Lane& lane, std::uint64_t draw) const {
    const std::uint64_t block = draw / block_;
    if (block >= lane.blocks.size()) return Position(lane.number, draw);
    return Position(lane.number, (lane.blocks[block] * block_) + (draw % block_));
  }

  std::vector<Draw> Mixed(const Lane& lane, const Part& part) const {
    std::vector<Draw> draws;
    const std::uint64_t to = std::min(part.to, Length(lane.number));
    for (std::uint64_t from = part.from; from < to; from += round_) {
      for (std::uint64_t i = from; i < std::min(to, from + round_); ++i) {
        if (tape_.sampled) {
          draws.push_back(lane.draws[i]);
        } else {
          const auto position = static_cast<std::int64_t>(Unmixed(lane, i));
          draws.push_back({tape_.ids.empty() ? position : tape_.ids[position]});
        }
      }
      const std::span round = std::span(draws).subspan(from - part.from);
      Random random{kRoundStream, key_.seed, key_.epoch, lane.number, from};
      if (tape_.sampled) {
        SpreadOverRound(round, random);
      } else if (key_.shuffle) {
        random.Shuffle(round);
      }
    }
    return draws;
  }

  void AddWindows() {
    for (std::size_t window = 0; window < parts_.size() && !last_windows_.empty(); ++window) {
      for (const Draw& draw : Draws(window)) {
        const auto resident = last_windows_.find(draw.id);
        if (resident != last_windows_.end()) resident->second = window;
      }
    }
    for (std::size_t window = 0; window < parts_.size(); ++window) {
      Add(tape_.ids.empty() ? UnbrokenWindow(parts_[window]) : WindowWithGaps(window));
    }
  }

  // Takes time for each block, not for each record.
  Window UnbrokenWindow(const Part& part) const {
    Window window;
    std::map<std::uint64_t, std::uint64_t> runs;  // From the first id to the end.
    for (const Lane& lane : LanesIn(part)) {
      const std::uint64_t to = std::min(part.to, Length(lane.number));
      for (std::uint64_t from = part.from; from < to;) {
        const std::uint64_t first = Unmixed(lane, from);
        const std::uint64_t count =
            std::min({block_ - (from % block_), to - from, tape_.size - first});
        runs[first] = first + count;
        from += count;
        window.draws += count;
      }
    }
    for (const auto& [first, end] : runs) AddRun(window.blocks, first, end, 0);
    return window;
  }

  Window WindowWithGaps(std::size_t number) const {
    const std::vector<Draw> draws = Draws(number);
    std::vector<std::int64_t> ids(draws.size());
    std::ranges::transform(draws, ids.begin(), &Draw::id);
    std::ranges::sort(ids);
    ids.erase(std::ranges::unique(ids).begin(), ids.end());

    Window window{.draws = draws.size()};
    std::uint64_t spare = kWindowBytes / record_bytes_;  // Records that gaps may take in.
    std::int64_t previous = -1;
    for (const std::int64_t id : ids) {
      if (const auto resident = last_windows_.find(id); resident != last_windows_.end()) {
        window.residents.push_back({id, resident->second > number});
        continue;
      }
      const std::uint64_t gap = id - previous - 1;
      const bool through = gap <= std::min(widest_gap_, spare) && Follows(previous, id);
      spare -= through ? gap : 0;
      AddRun(window.blocks, id, id + 1, through ? gap : 0);
      previous = id;
    }
    return window;
  }

  // Whether no other window's block lies between them.
  bool Follows(std::int64_t previous, std::int64_t id) const {
    do {
      previous = *std::ranges::upper_bound(tape_.ids, previous);
    } while (last_windows_.contains(previous));
    return previous == id;
  }

  // Lengthens the last block if that ends within `gap` records of `first`, and has room.
  void AddRun(std::vector<Block>& blocks, std::uint64_t first, std::uint64_t end,
              std::uint64_t gap) const {
    while (first < end) {
      Block block = BlockOf(static_cast<std::int64_t>(first));
      block.count = static_cast<std::uint32_t>(std::min(end - first, RecordsFrom(block)));
      first += block.count;
      if (!blocks.empty() && blocks.back().shard == block.shard) {
        Block& last = blocks.back();
        const std::uint64_t joined = block.first + block.count - last.first;
        if (joined <= last.count + gap + block.count && joined * record_bytes_ <= kBlockBytes) {
          last.count = static_cast<std::uint32_t>(joined);
          continue;
        }
      }
      blocks.push_back(block);
    }
  }

  const Tape tape_;
  const std::vector<std::uint64_t> starts_;
  const OrderKey key_;
  const std::uint64_t turn_;
  const std::uint64_t record_bytes_;  // The mean.
  const std::uint64_t widest_gap_;    // In records.
  const std::uint64_t lane_bytes_;    // Of a round.
  std::uint64_t block_ = 0;           // In draws, like the next.
  std::uint64_t round_ = 0;
  std::vector<Lane> lanes_;                           // This host's.
  std::vector<Part> parts_;                           // One for each window.
  std::map<std::int64_t, std::size_t> last_windows_;  // Of each resident.
};

}  // namespace

Lanes LanesOf(const Options& options, std::uint64_t draws) {
  const bool elastic = options.order == Order::kElastic;
  const std::uint64_t count = elastic ? ElasticLanes(options) : options.hosts;
  // They take turns of this many draws, so that padding comes last in a global batch.
  const std::uint64_t turn =
      elastic ? static_cast<std::uint64_t>(options.batch_size) * options.hosts / count : 1;
  const std::uint64_t rest = draws % (count * turn);
  Lanes lanes{.most_on_a_host = elastic ? count : 1};
  for (std::uint64_t lane = 0; lane <= count; ++lane) {
    lanes.starts.push_back((lane * ((draws - rest) / count)) + std::min(rest, lane * turn));
  }
  return lanes;
}

std::vector<std::size_t> SlotsInReadingOrder(const Options& options, std::size_t records) {
  const std::size_t lanes =
      options.order == Order::kElastic ? ElasticLanes(options) / options.hosts : 1;
  const std::size_t each = options.batch_size / lanes;
  std::vector<std::size_t> slots;
  for (std::size_t row = 0; row < each; ++row) {
    for (std::size_t slot = row; slot < records; slot += each) slots.push_back(slot);
  }
  return slots;
}

std::shared_ptr<const EpochOrder> OrderByLanes(const dataset::SplitInfo& split, Tape tape,
                                               Lanes lanes, const OrderKey& key) {
  return std::make_shared<LaneOrder>(split, std::move(tape), std::move(lanes), key);
}

}  // namespace shardline::loader
