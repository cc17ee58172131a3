#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "shardline/base/hash.h"
#include "shardline/source/labels/label_source.h"

namespace shardline::source {

class Census {
 public:
  LabelSummary Take(storage::Storage& storage, const LabelFile& file, const Options& options) {
    return ScanLabelFile(storage, file, options, [&](const std::string& key, const Row&) {
      on_disk_ &= IsOnDisk(key);
      constexpr std::size_t kSampleSize = 20'000;
      if (++rows_ <= kSampleSize) return keys_.push_back(key);
      const std::uint64_t slot = ScaleHash(Hash({}, rows_), rows_);
      if (slot < kSampleSize) keys_[slot] = key;
    });
  }

  std::vector<NameRange> Divide(int ways) const {
    constexpr std::uint64_t kMostRows = 250'000;
    const std::uint64_t fewest_rows = on_disk_ ? kMostRows : 2'000;
    const std::uint64_t wanted = std::min<std::uint64_t>(std::max(ways, 1), rows_ / fewest_rows);
    return RangesBetween(keys_, std::max(wanted, (rows_ + kMostRows - 1) / kMostRows));
  }

 private:
  std::uint64_t rows_ = 0;
  bool on_disk_ = true;
  std::vector<std::string> keys_;
};

}  // namespace shardline::source
