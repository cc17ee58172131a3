#pragma once

// A look at some of the pictures before any is packed.

#include <cstdint>
#include <limits>
#include <map>
#include <tuple>

#include "shardline/pack/plan.h"
#include "shardline/source/entry.h"
#include "shardline/storage/storage.h"

namespace shardline::pack {

// Of the images that are not named as JPEGs, those whose names have the least hashes. So samples of
// a listing's parts merge, in any order, to the sample of the whole.
class PictureSample {
 public:
  void Add(const source::Entry& entry);
  void Merge(const PictureSample& other);

  // Throws kData, with the options that mend it, if too many would come out black or blank, or lose
  // bands. It reads nothing for a dry run, or if the plan's dataset was begun already.
  void RequireFaithful(storage::Storage& storage, const Plan& plan) const;

  auto Fields() { return std::tie(entries_, population_, weight_, cutoff_); }
  bool operator==(const PictureSample&) const = default;

 private:
  void Keep(const source::Entry& entry);
  void Trim();

  std::map<std::uint64_t, source::Entry> entries_;
  std::uint64_t population_ = 0;  // The images that it stands for.
  std::uint64_t weight_ = 0;
  std::uint64_t cutoff_ = std::numeric_limits<std::uint64_t>::max();  // The least hash left out.
};

}  // namespace shardline::pack
