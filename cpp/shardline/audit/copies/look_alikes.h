#pragma once

// Recognises a picture that has been resized, recompressed, brightened, made grey, mirrored or
// turned, from 80 bytes about the original. A search takes the same time among any number.

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "shardline/audit/copies/signature.h"

namespace shardline::audit {

// Takes a place in one picture to the other. Places run from -1 to 1.
using Affine = std::array<float, 6>;

// A picture's brightness, squeezed into a square.
struct Miniature {
  static constexpr int kSide = 64;

  std::array<std::uint8_t, std::size_t{kSide} * kSide> levels{};
  float aspect = 1;  // Width over height.
};

// This is a stored format: see trained_on.h.
struct Print {
  std::uint64_t bytes_hash = 0;
  std::uint64_t labels_hash = 0;
  Signs whole{};
  Signs centre{};  // Of the part that stays in the picture however it is turned.
};

Print PrintOf(const Miniature& picture, std::uint64_t bytes_hash, std::uint64_t labels_hash);

struct Match {
  std::uint32_t print = 0;
  float distance = 1;        // The share of signs that differ. Unrelated photos have over 0.3.
  float whole_distance = 1;  // The same, if only quarter turns and mirroring are allowed for.
  bool is_turned = false;    // By a quarter or more, or mirrored.
  Affine warp = {};          // From the print's picture to the one that was searched for.
};

// Copies are much nearer than other pictures, with hardly anything between. Where there is no such
// gap, as among a production line's pictures, nearness proves little.
inline bool IsInGap(const Match& match) { return match.distance > 0.15F; }
inline bool IsUniform(std::size_t pictures, std::size_t with_match_in_gap) {
  return with_match_in_gap > 2 && with_match_in_gap * 6 > pictures;
}

inline bool IsCopy(const Match& match, bool among_uniform) {
  return among_uniform ? match.whole_distance <= 0.02F : match.distance <= 0.11F;
}

class LookAlikes {
 public:
  static constexpr float kFarthest = 0.22F;  // Of any match.

  // `prints` must outlive it. It takes 100 bytes for each.
  LookAlikes(std::span<const Print> prints, int threads);

  // One for each print that is near, but only some of a crowd. Thread-safe.
  std::vector<Match> Find(const Miniature& picture) const;

 private:
  // The prints, sorted by some of the signs of one of their two parts.
  struct Table {
    SignPicker picker;
    Signs Print::* part;
    std::vector<std::uint64_t> entries = {};  // A key, then a print's number.
    std::vector<std::uint32_t> starts = {};   // By a key's first bits.
  };

  struct Probe {
    const Table* table;
    Spectrum view;
    std::uint64_t key;
    Match found;
  };

  void Search(std::span<const Probe> probes, std::vector<Match>& matches) const;

  std::span<const Print> prints_;
  int start_shift_;
  std::vector<Table> tables_;
};

}  // namespace shardline::audit
