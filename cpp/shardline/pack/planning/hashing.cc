#include "shardline/pack/planning/hashing.h"

#include "shardline/base/hash.h"
#include "shardline/base/random.h"

namespace shardline::pack {
namespace {

enum HashPurpose : std::uint8_t { kForSplit = 1, kForPlace = 2 };

}  // namespace

std::optional<dataset::Split> NamedSplit(const source::Entry& entry, const Options& options) {
  if (options.split && entry.split == dataset::Split::kTrain) return std::nullopt;
  return entry.split;
}

std::uint64_t SplitHash(const source::Entry& entry, const Options& options) {
  return Hash(entry.group.empty() ? entry.name : entry.group,
              Random{options.seed, kForSplit}.Next());
}

std::uint64_t PlaceHash(const source::Entry& entry, const Options& options) {
  return Hash(entry.name, Random{options.seed, kForPlace}.Next());
}

dataset::Split SplitByShares(std::uint64_t hash, const Options& options) {
  using dataset::Split;
  const Shares shares = options.split.value_or(kDefaultShares);
  // Test takes the lowest hashes, so that changing the other shares leaves it as it was.
  const double point = static_cast<double>(hash >> 11) * 0x1p-53;
  if (point < shares[Split::kTest]) return Split::kTest;
  if (point < shares[Split::kTest] + shares[Split::kValidation]) return Split::kValidation;
  return Split::kTrain;
}

std::string Stratum(const source::Entry& entry) {
  std::string stratum;
  for (const std::string& label : entry.labels) stratum += label + '\n';
  return stratum;
}

}  // namespace shardline::pack
