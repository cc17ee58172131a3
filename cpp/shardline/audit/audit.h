#pragma once

// What is wrong with a dataset. docs/data/audit.md gives the rules.

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "shardline/audit/pictures.h"

namespace shardline::audit {

inline constexpr int kTinySide = 32;
inline constexpr int kThinRatio = 8;
inline constexpr std::uint64_t kTinyClass = 10;

// Numbers of pictures, in order of name.
using Selection = std::vector<std::uint32_t>;

struct Duplicates {
  Selection members;
  bool exact = false;     // All have the same bytes.
  bool leak = false;      // They lie in several splits.
  bool conflict = false;  // Their labels differ.
};

// A label that a model doubts.
struct Suspect {
  std::uint32_t picture = 0;
  std::vector<std::int64_t> suggested;
  double score = 0;  // It ranks them, and is no probability.
};

struct Outlier {
  std::uint32_t picture = 0;
  double score = 0;
};

struct AlikeClasses {
  std::array<std::size_t, 2> classes = {};
  double confused = 0;  // 0.5 if nothing tells them apart.
};

// What a model's features say, each list with the likeliest first. Pictures are numbered split by
// split, in the order stored.
struct Leads {
  std::string model;
  std::vector<Suspect> mislabelled;
  std::vector<AlikeClasses> alike_classes;
  std::vector<Outlier> outliers;
  std::uint64_t checked_labels = 0;  // A class may have too few images to learn from.
};

using Pair = std::array<std::uint32_t, 2>;

struct Similar {
  Pair members = {};
  float score = 0;
  bool leak = false;
  bool is_duplicate = false;  // One group of `duplicates` holds both.
};

struct Findings {
  const dataset::Dataset* dataset = nullptr;
  std::vector<Picture> pictures;
  std::vector<Duplicates> duplicates;  // Leaks first, then conflicts.
  Selection blank;
  Selection tiny;
  Selection thin;
  std::vector<std::size_t> tiny_classes;
  dataset::PerSplit<std::vector<std::size_t>> missing_classes;
  // These two are for --deep.
  std::optional<Leads> leads = {};
  std::vector<Similar> similar = {};  // The best first.

  std::size_t Leaks() const;
  std::size_t Conflicts() const;
  std::size_t MissingClasses() const;  // Summed over the splits.
  std::vector<std::string> LabelsOf(const Picture& picture) const;
};

struct Total {
  std::string_view key;  // As --fail-on takes it.
  std::size_t count = 0;
  std::string meaning;        // What is counted, in words that follow the number.
  std::string none = "none";  // In place of both, if the count is 0.
};

// `dataset` must outlive the result. `threads` is 0 for every usable core.
Findings Audit(storage::Storage& storage, const dataset::Dataset& dataset, int threads,
               Progress& progress);

// The same, with `leads`, and with those of the `candidates` whose pixels show them to be copies.
Findings AuditDeeply(storage::Storage& storage, const dataset::Dataset& dataset, Leads leads,
                     std::span<const Pair> candidates, int threads, Progress& progress);

}  // namespace shardline::audit
