#pragma once

// Which records an epoch holds, and how often: subsets and sampling.

#include <cstdint>
#include <stop_token>
#include <vector>

#include "shardline/dataset/dataset.h"
#include "shardline/loader/options.h"
#include "shardline/loader/order/order.h"

namespace shardline::loader {

// An epoch's ids in stored order, each as often as it is drawn. The same on every host.
struct Tape {
  std::uint64_t size = 0;
  std::vector<std::int64_t> ids = {};  // None stands for 0 to size - 1.
  bool sampled = false;
};

// The draws in an epoch. Throws kUsage for a subset or weights that do not suit the split.
// `options.ids` are sorted.
std::uint64_t CountSelected(const dataset::SplitInfo& split, const Options& options);

class Selection {
 public:
  // Reads the labels, if sampling needs them. `options` must outlive it.
  Selection(storage::Storage& storage, const dataset::Dataset& dataset,
            const dataset::SplitInfo& split, const Options& options, const std::stop_token& stop);

  std::uint64_t size() const { return size_; }
  bool IsWholeSplit() const { return is_whole_split_; }

  // Under sampling, every record and every stratum is drawn as often as its weight asks, to within
  // one.
  Tape ForEpoch(const OrderKey& key) const;

 private:
  // Records of one class, or of one weight.
  struct Stratum {
    double weight = 0;    // Of each.
    std::size_t end = 0;  // Within `members_`.
  };

  std::int64_t Id(std::uint64_t position) const;
  void StratifyByWeight();
  void StratifyByClass(storage::Storage& storage, const dataset::Dataset& dataset,
                       const dataset::SplitInfo& split, const std::stop_token& stop);

  const Options& options_;
  std::uint64_t size_;
  bool is_whole_split_;
  std::vector<std::int64_t> members_;  // Stratum by stratum.
  std::vector<Stratum> strata_;        // None without sampling.
};

}  // namespace shardline::loader
