#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "shardline/source/entry.h"
#include "shardline/source/options.h"
#include "shardline/source/selection/exclusions.h"
#include "shardline/source/selection/relabelling.h"
#include "shardline/source/text/pattern.h"
#include "shardline/source/text/regex.h"

namespace shardline::source {

// That of --group-by-path. Throws kUsage if it is malformed.
Regex GroupPattern(const Options& options);

// Applies the options that are for every kind of source, such as --exclude. For one thread.
class Finisher {
 public:
  Finisher(storage::Storage& storage, const Options& options, std::uint64_t listing);

  // Throws kData for an entry that stops the job.
  void Apply(Entry& entry);

 private:
  bool IsLeftOut(const Entry& entry) const;
  void SetGroup(Entry& entry);

  const std::vector<Pattern> ignored_;
  std::shared_ptr<const Exclusions> exclusions_;
  std::shared_ptr<const Relabelling> relabelling_;
  std::optional<Regex> groups_;
  const bool merges_classes_;
};

}  // namespace shardline::source
