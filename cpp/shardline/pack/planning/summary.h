#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "shardline/dataset/format/manifest.h"
#include "shardline/pack/options.h"
#include "shardline/pack/plan.h"
#include "shardline/pack/planning/picture_sample.h"
#include "shardline/source/entry.h"
#include "shardline/source/listing/sample.h"
#include "shardline/source/selection/relabelling.h"

namespace shardline::pack {

// The images by which a class may come to be in train.
struct Candidates {
  static constexpr std::size_t kMost = 4;
  // A rank, which is higher the nearer the image is to train, and the encoded entry. That has no
  // path if the image cannot be read again.
  using Image = std::pair<std::uint64_t, std::string>;

  std::uint64_t in_train = 0;  // As far as each entry alone can tell.
  std::vector<Image> best;     // The highest first. None once train has more than `kMost`.

  bool Wants(std::uint64_t rank) const;
  void Merge(const Candidates& other);
  bool operator==(const Candidates&) const = default;

  auto Fields() { return std::tie(in_train, best); }
};

std::uint64_t HashOfKey(const source::ImageKey& key);

// All that planning needs from a listing. Summaries of its parts merge, in any order, to one that
// gives the same plan. Only --stratify (8 bytes an image), corrections, and groups within named
// splits make it grow with the number of images.
struct Summary {
  std::uint64_t fingerprint = 0;  // Of every entry that is not ignored.
  dataset::PerSplit<Volume> splits;
  dataset::Tally classes;
  bool multi_label = false;
  dataset::Tally rejected;
  dataset::Tally ignored;
  std::string first_unusable;  // The least name among rejected and ignored, for messages.

  // Images whose split must wait for the whole listing, and their split hashes by stratum.
  Volume stratified;
  std::map<std::string, std::vector<std::uint64_t>> strata;

  // Those of excluded images too, so that excluding some moves no others between splits.
  std::map<std::string, std::vector<std::uint64_t>> excluded_strata;

  // The least id that the source gives each class, where it gives any.
  std::map<std::string, std::int64_t> class_numbers;

  // Groups that the source itself puts in a split.
  std::map<std::string, dataset::Split> group_splits;

  source::Sample sample;        // Of the main source.
  dataset::Tally lost_classes;  // Those that rejected entries were meant for.
  std::string first_unread;     // The least name of an image in a format that is not read, and why.
  dataset::Tally unread_classes = {};  // The part of `lost_classes` that is in such formats.
  std::map<std::string, Candidates> candidates = {};  // By class.

  std::set<std::uint64_t> corrected = {};  // HashOfKey for excluded and relabelled entries.
  dataset::Tally new_labels = {};          // Those that --relabel gave.
  dataset::Tally old_labels = {};          // Those that it or --exclude took away.
  std::string first_contested = {};        // The least name that is both excluded and relabelled.
  PictureSample pictures = {};

  // Of the images whose split we choose: how many have no group, and whether any has one from a
  // column that no option names.
  std::uint64_t dealt_alone = 0;
  bool in_group_column = false;

  // Both throw kData when the source puts one group in two splits.
  void Add(const source::Entry& entry, const Options& options);
  void Merge(const Summary& other);

  Volume Images() const;
  bool operator==(const Summary&) const = default;

  auto Fields() {
    return std::tie(fingerprint, splits.values, classes, multi_label, rejected, ignored,
                    first_unusable, stratified, strata, excluded_strata, class_numbers,
                    group_splits, sample, lost_classes, first_unread, unread_classes, candidates,
                    corrected, new_labels, old_labels, first_contested, pictures, dealt_alone,
                    in_group_column);
  }
};

// For sending between workers. Not a stored format.
std::string EncodeSummary(const Summary& summary);
Summary DecodeSummary(std::string_view bytes);

}  // namespace shardline::pack
