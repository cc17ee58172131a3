#include "shardline/pack/planning/stratify.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <span>
#include <tuple>
#include <unordered_map>
#include <utility>

#include "shardline/base/text/text.h"

namespace shardline::pack {
namespace {

using dataset::kSplits;
using dataset::Split;
using SplitCounts = dataset::PerSplit<std::int64_t>;

struct StratumToCut {
  const std::string* name;
  std::vector<std::uint64_t> hashes;  // Sorted. Excluded images count, so that they move no others.
  SplitCounts counts;
};

// Train always keeps an image.
SplitCounts RoundShares(std::int64_t images, const Shares& shares) {
  const auto share_of = [&](Split split, std::int64_t most) {
    return std::min<std::int64_t>(most, std::llround(shares[split] * static_cast<double>(images)));
  };
  const std::int64_t test = share_of(Split::kTest, images - 1);
  const std::int64_t validation = share_of(Split::kValidation, images - 1 - test);
  return {{images - validation - test, validation, test}};
}

// In an order that the seed decides.
std::vector<StratumToCut> GatherStrata(const Summary& summary, const Shares& shares) {
  std::vector<StratumToCut> strata;
  for (const auto& [name, hashes] : summary.strata) {
    std::vector<std::uint64_t>& all = strata.emplace_back(StratumToCut{&name, hashes}).hashes;
    if (const auto more = summary.excluded_strata.find(name);
        more != summary.excluded_strata.end()) {
      all.insert(all.end(), more->second.begin(), more->second.end());
    }
  }
  for (const auto& [name, hashes] : summary.excluded_strata) {
    if (!summary.strata.contains(name)) strata.push_back({&name, hashes});
  }
  for (StratumToCut& stratum : strata) {
    std::ranges::sort(stratum.hashes);
    stratum.counts = RoundShares(std::ssize(stratum.hashes), shares);
  }
  std::ranges::sort(strata, [](const StratumToCut& a, const StratumToCut& b) {
    return std::tie(a.hashes.front(), *a.name) < std::tie(b.hashes.front(), *b.name);
  });
  return strata;
}

// Coordinate descent on the squared errors of every label's count in every split. The splits' sizes
// are one more label, whose weight grows from pass to pass, so that the images which come to pay
// for them are those that cost the labels least.
class LabelBalancer {
 public:
  LabelBalancer(const std::vector<StratumToCut>& strata, const Shares& shares) : shares_(shares) {
    std::unordered_map<std::string_view, std::uint32_t> ids;
    for (const StratumToCut& stratum : strata) {
      for (const std::string_view label : SplitText(*stratum.name, '\n')) {
        if (label.empty()) continue;
        label_ids_.push_back(ids.try_emplace(label, ids.size()).first->second);
        labels_.resize(ids.size());
        labels_[label_ids_.back()].Add(stratum.counts);
      }
      strata_.emplace_back().Add(stratum.counts);
      label_ends_.push_back(label_ids_.size());
      all_.Add(stratum.counts);
    }
  }

  // Whether every count is within an image of its share.
  bool IsBalanced() const {
    const auto is_close = [&](const Counts& counts) {
      return std::ranges::all_of(kSplits, [&](Split s) { return std::abs(Excess(counts, s)) < 1; });
    };
    return is_close(all_) && std::ranges::all_of(labels_, is_close);
  }

  void Balance() {
    constexpr int kPasses = 40;  // Enough to take the weight past 100 for a billion images.
    double weight = 1 / static_cast<double>(all_.total);
    for (int pass = 0; pass < kPasses; ++pass, weight *= 2) {
      for (std::size_t i = 0; i < strata_.size(); ++i) {
        while (Improve(i, weight)) {
        }
      }
    }
  }

  const SplitCounts& CountsOf(std::size_t stratum) const { return strata_[stratum].in; }

 private:
  struct Counts {
    SplitCounts in;
    std::int64_t total = 0;

    void Add(const SplitCounts& more) {
      for (const Split split : kSplits) {
        in[split] += more[split];
        total += more[split];
      }
    }

    void Move(Split from, Split to) {
      --in[from];
      ++in[to];
    }
  };

  double Excess(const Counts& counts, Split split) const {
    return static_cast<double>(counts.in[split]) -
           shares_[split] * static_cast<double>(counts.total);
  }

  // Half of what moving one image takes off the squared errors.
  double Gain(const Counts& counts, Split from, Split to) const {
    return Excess(counts, from) - Excess(counts, to) - 1;
  }

  // A label that train lacks cannot be learned, which only the overall shares outweigh.
  double LabelGain(const Counts& label, Split from, Split to) const {
    constexpr double kUnlearnable = 10;
    double gain = Gain(label, from, to);
    if (from == Split::kTrain && label.in[from] == 1) gain -= kUnlearnable;
    if (to == Split::kTrain && label.in[to] == 0) gain += kUnlearnable;
    return gain;
  }

  // Makes the stratum's best move, if one helps. It stays within an image of its own shares.
  bool Improve(std::size_t i, double weight) {
    constexpr double kRoundingError = 1e-6;
    const std::size_t begin = i == 0 ? 0 : label_ends_[i - 1];
    const auto ids = std::span(label_ids_).subspan(begin, label_ends_[i] - begin);
    Counts& stratum = strata_[i];
    double best = kRoundingError * std::max(weight, 1.0);
    std::optional<std::pair<Split, Split>> move;
    for (const Split from : kSplits) {
      if (Excess(stratum, from) < kRoundingError) continue;
      for (const Split to : kSplits) {
        if (Excess(stratum, to) > -kRoundingError) continue;
        double gain = weight * Gain(all_, from, to);
        for (const std::uint32_t id : ids) gain += LabelGain(labels_[id], from, to);
        if (gain <= best) continue;
        best = gain;
        move = {from, to};
      }
    }
    if (!move) return false;
    const auto [from, to] = *move;
    stratum.Move(from, to);
    all_.Move(from, to);
    for (const std::uint32_t id : ids) labels_[id].Move(from, to);
    return true;
  }

  const Shares shares_;
  std::vector<Counts> strata_;
  std::vector<Counts> labels_;
  Counts all_;
  std::vector<std::uint32_t> label_ids_;  // Of each stratum in turn.
  std::vector<std::size_t> label_ends_;
};

bool BalanceLabels(std::vector<StratumToCut>& strata, const Shares& shares) {
  const auto has_one_label = [](const StratumToCut& stratum) {
    return std::ranges::count(*stratum.name, '\n') == 1;
  };
  if (std::ranges::all_of(strata, has_one_label)) return false;
  LabelBalancer balancer(strata, shares);
  if (balancer.IsBalanced()) return false;
  balancer.Balance();
  bool moved = false;
  for (std::size_t i = 0; i < strata.size(); ++i) {
    moved |= std::exchange(strata[i].counts, balancer.CountsOf(i)) != balancer.CountsOf(i);
  }
  return moved;
}

}  // namespace

bool Stratify(const Summary& summary, Plan& plan) {
  const Shares shares = plan.options.split.value_or(kDefaultShares);
  std::vector<StratumToCut> strata = GatherStrata(summary, shares);
  const bool moved = plan.multi_label && BalanceLabels(strata, shares);
  const std::uint64_t mean_bytes =
      summary.stratified.bytes / std::max<std::uint64_t>(summary.stratified.images, 1);
  for (const StratumToCut& stratum : strata) {
    const auto included = summary.strata.find(*stratum.name);
    if (included == summary.strata.end()) continue;
    const auto cut_after = [&](std::int64_t images) {
      return images < std::ssize(stratum.hashes) ? stratum.hashes[images]
                                                 : std::numeric_limits<std::uint64_t>::max();
    };
    const std::int64_t test = stratum.counts[Split::kTest];
    const auto cuts = plan.cuts[*stratum.name] = {
        cut_after(test), cut_after(test + stratum.counts[Split::kValidation])};
    for (const std::uint64_t hash : included->second) {
      plan.volumes[SplitByCuts(hash, cuts)].Add({1, mean_bytes});
    }
  }
  return moved;
}

}  // namespace shardline::pack
