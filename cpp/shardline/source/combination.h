#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "shardline/dataset/format/manifest.h"
#include "shardline/source/listing/join.h"
#include "shardline/source/listing/part.h"
#include "shardline/source/listing/sample.h"
#include "shardline/source/opened_source.h"
#include "shardline/source/selection/finisher.h"

namespace shardline::source {

// The suggestions that were made for the SOURCE at `index` alone, as ones for the whole command.
Suggestions ForSource(std::size_t index, Suggestions ways);

// Lists the folders and label files of a job's sources as one, and names later sources' entries.
class Combination {
 public:
  // Takes all their drivers' slices. The arguments must outlive it.
  Combination(storage::Storage& storage, const Options& options, const Settings& settings,
              std::uint64_t id, const std::vector<std::unique_ptr<OpenedSource>>& sources);

  // The parts of shards, which need no join; nothing at the end. Their options are left to fill in.
  std::optional<PartContents> NextShard() { return TakeFirst(shards_); }

  // Nothing at the end, before which it throws if one of several sources looks misread.
  std::optional<Entry> NextEntry();

  std::uint64_t mentions() const { return mentions_; }

 private:
  // What is learnt of one source.
  struct Facts {
    std::string prefix;  // Of its entries' names.
    std::uint64_t images = 0;
    Sample sample = {};
    dataset::Tally classes = {};
  };

  void ChoosePrefixes();
  void TakeShards(std::size_t index, const Kind& kind, Driver& driver);
  void ListFiles(std::size_t index, const Kind& kind, Driver& driver);
  void Name(std::size_t index, Entry& entry) const;
  bool SendsRestToTrain(std::size_t index) const;
  void Observe(Mention mention);
  void ReviewEachSource() const;

  storage::Storage& storage_;
  const Options& options_;
  const Settings& settings_;
  const std::vector<std::unique_ptr<OpenedSource>>& sources_;
  std::vector<Facts> facts_;
  Join join_;
  Finisher finisher_;
  std::deque<PartContents> shards_;
  std::set<std::string> source_paths_;
  std::set<std::string> shard_files_;
  std::uint64_t mentions_ = 0;
  bool first_names_splits_ = false;
  bool rows_name_tests_ = false;  // Some row names a file in a test folder.
  bool reviews_ = false;

  // Of all the sources, as they will be packed.
  dataset::Tally classes_;
  std::uint64_t images_ = 0;
};

}  // namespace shardline::source
