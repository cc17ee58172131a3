#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "shardline/dataset/format/layout.h"

namespace shardline::dataset {

inline constexpr int kFormatVersion = 1;

// Counts by reason.
using Tally = std::map<std::string, std::uint64_t>;
std::uint64_t Total(const Tally& tally);
void AddTally(Tally& tally, const Tally& more);

struct ShardInfo {
  ShardId id;
  std::uint64_t records = 0;
  std::uint64_t size = 0;
  std::uint32_t crc32c = 0;
  std::uint32_t index_crc32c = 0;

  bool operator==(const ShardInfo&) const = default;
};

struct SplitInfo {
  std::vector<ShardInfo> shards;  // None when the dataset lacks this split.
  std::vector<std::uint64_t> class_counts;

  std::uint64_t Records() const;
  std::uint64_t Bytes() const;
  bool operator==(const SplitInfo&) const = default;
};

// What a finished dataset holds. Nothing in it depends on where or when it was packed.
struct Manifest {
  std::string build;           // Shardline's version and its codecs'.
  std::string options = "{}";  // A JSON object: the options that decided the bytes.
  std::vector<std::string> classes;
  bool multi_label = false;
  PerSplit<SplitInfo> splits;
  Tally rejected;
  Tally ignored;
  Tally converted;
  int mean_width = 0;
  int mean_height = 0;

  std::vector<Split> Splits() const;  // Those that it has.
  std::uint64_t Packed() const;
  std::uint64_t Listed() const { return Packed() + Total(rejected) + Total(ignored); }
  bool operator==(const Manifest&) const = default;
};

std::string FormatManifest(const Manifest& manifest);

// Throws kData, naming `path`, unless the text is a consistent manifest of a version we read.
Manifest ParseManifest(std::string_view text, std::string_view path);

}  // namespace shardline::dataset
