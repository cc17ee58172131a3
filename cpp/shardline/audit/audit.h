#pragma once

// What is wrong with a dataset. docs/audit.md gives the rules.

#include <cstdint>
#include <string>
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

struct Findings {
  const dataset::Dataset* dataset = nullptr;
  std::vector<Picture> pictures;
  std::vector<Duplicates> duplicates;  // Leaks first, then conflicts.
  Selection blank;
  Selection tiny;
  Selection thin;
  std::vector<std::size_t> tiny_classes;
  dataset::PerSplit<std::vector<std::size_t>> missing_classes;

  std::size_t Leaks() const;
  std::size_t Conflicts() const;
  std::size_t MissingClasses() const;  // Summed over the splits.
  std::vector<std::string> LabelsOf(const Picture& picture) const;
};

// `dataset` must outlive the result. `threads` is 0 for every usable core.
Findings Audit(storage::Storage& storage, const dataset::Dataset& dataset, int threads,
               Progress& progress);

}  // namespace shardline::audit
