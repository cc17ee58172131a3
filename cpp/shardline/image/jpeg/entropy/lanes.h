#pragma once

// A symbol cannot be found until the one before it is read, which leaves a CPU mostly idle. So
// four lanes read four places in the scan by turns, in one loop with no branch on the data.

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>
#include <vector>

#include "shardline/image/jpeg/entropy/huffman.h"
#include "shardline/image/jpeg/scan.h"

namespace shardline::image::jpeg {

inline constexpr int kLanes = 4;

// Slots number the coefficients of a span's blocks, in the order they are coded. A lane may take
// one symbol too many, so there is a spare block.
inline constexpr int kLaneBlocks = kMaxSpanBlocks + 1;
inline constexpr int kLaneSlots = kLaneBlocks * kBlockArea;

// No bounds are checked as a lane runs. A symbol has under 32 bits and fills a slot or more, so
// this many readable bytes from its start are enough, whatever they hold.
inline constexpr std::size_t kLaneReach = std::size_t{4} * kLaneSlots;

// A span's slots, the symbol too many, a start within a byte, and the last load of eight bytes.
static_assert((kMaxSpanBlocks * kBlockArea + 1) * HuffmanTable::kLongestSymbol + 7 + 64 <=
              kLaneReach * 8);
// The symbol too many may take a whole block.
static_assert(kMaxSpanBlocks * kBlockArea + kBlockArea <= kLaneSlots);

// At least 57 bits from `bit` on, the first topmost.
inline std::uint64_t WindowAt(const std::uint8_t* bytes, std::uint64_t bit) {
  std::uint64_t word = 0;
  std::memcpy(&word, bytes + bit / 8, sizeof word);
  return (std::endian::native == std::endian::little ? __builtin_bswap64(word) : word) << bit % 8;
}

struct Lane {
  std::uint32_t bit = 0;
  std::uint32_t slot = 0;
  std::uint32_t end_slot = 0;
  bool broken = false;  // Some block held bits that are no code.

  void Begin(std::uint32_t first_bit, std::uint32_t first_block, std::uint32_t end_block) {
    *this = {first_bit, first_block * kBlockArea, end_block * kBlockArea, false};
  }
  bool done() const { return slot >= end_slot; }
};

// For each component, how many of a block's first coefficients are of use. At least one.
using WantedCoefficients = std::array<int, kMaxComponents>;

// One object, so that the loop reaches all of it from one register.
struct Lanes {
  // Returns false if libjpeg would refuse the scan's codes.
  bool UseCodesOf(const Scan& scan, const WantedCoefficients& wanted);

  // The symbol at `bit`, for the rare cases that Lookup does not know. Where there is none, it
  // marks the lane as broken and gives a zero that ends the block.
  Symbol Rare(const std::uint8_t* bytes, std::uint32_t bit, std::uint32_t slot, Lane& lane) const;

  std::array<Lane, kLanes> lane;
  std::array<const HuffmanTable*, kLaneSlots> table_at;
  std::array<HuffmanTable, std::size_t{3} * kMaxComponents> tables;
};

// Lanes that note where each block ends.
struct ParsingLanes : Lanes {
  std::array<std::array<std::uint32_t, kLaneBlocks>, kLanes> block_ends;
};

// Lanes that store each coefficient but the zeros.
struct DecodingLanes : Lanes {
  static_assert(kLaneSlots <= UINT16_MAX);

  std::array<std::uint16_t, kLaneSlots> place_of;  // By slot, in a lane's `coefficients`.
  alignas(64) std::array<std::array<std::int16_t, kLaneSlots>, kLanes> coefficients;
};

// In a scan, a zero follows each 0xFF of data, to tell it from a marker. With those zeros taken
// out, any bit can be reached with one load.

inline constexpr std::size_t kMarkerBytes = 2;

struct Unstuffed {
  std::size_t read = 0;
  std::size_t written = 0;
};

// Copies `in` up to its first marker, into as many bytes at `out`. For each zero left out,
// `dropped` gains the place of the byte after it, counted from `origin`.
Unstuffed Unstuff(std::string_view in, std::uint8_t* out,
                  std::vector<std::uint32_t>* dropped = nullptr, std::size_t origin = 0);

}  // namespace shardline::image::jpeg
