// The loop that moves the lanes. It is scalar, but is compiled for each Highway target because
// those that have AVX2 also have cheaper shifts.

#if defined(SHARDLINE_LANES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SHARDLINE_LANES_INL_H
#undef SHARDLINE_LANES_INL_H
#else
#define SHARDLINE_LANES_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>

#include "shardline/image/jpeg/lanes.h"

HWY_BEFORE_NAMESPACE();
namespace shardline::image::HWY_NAMESPACE {

// A lane's place, held in registers.
struct Cursor {
  std::size_t bit;
  std::size_t slot;
};

// Reads the symbol that starts `window`, and moves both on. Returns its value.
HWY_INLINE std::int16_t TakeSymbol(jpeg::Lanes& lanes, int lane, const std::uint8_t* bytes,
                                   Cursor& at, std::uint64_t& window) {
  jpeg::Symbol symbol = lanes.table_at[at.slot]->Lookup(window);
  if (HWY_UNLIKELY(symbol.bits == 0)) {
    symbol = lanes.Rare(bytes, at.bit, at.slot, lanes.lane[lane]);
    window = jpeg::WindowAt(bytes, at.bit);
  }
  // As in libjpeg, a run that leaves its block ends on the block's last coefficient.
  const std::size_t block_end = (at.slot | (jpeg::kBlockArea - 1)) + 1;
  at = {at.bit + symbol.bits, std::min(at.slot + symbol.advance, block_end)};
  const std::int16_t value = symbol.Value(window);
  window <<= symbol.bits;
  return value;
}

using Cursors = std::array<Cursor, jpeg::kLanes>;
using Windows = std::array<std::uint64_t, jpeg::kLanes>;

HWY_INLINE void TakeTurns(jpeg::ParsingLanes& lanes, const std::uint8_t* bytes, Cursors& at,
                          Windows& windows) {
#pragma GCC unroll 4
  for (int i = 0; i < jpeg::kLanes; ++i) {
    std::uint32_t& block_end = lanes.block_ends[i][at[i].slot / jpeg::kBlockArea];
    TakeSymbol(lanes, i, bytes, at[i], windows[i]);
    block_end = at[i].bit;
  }
}

HWY_INLINE void TakeTurns(jpeg::DecodingLanes& lanes, const std::uint8_t* bytes, Cursors& at,
                          Windows& windows) {
  // The stores come last, so that no lane waits on where another will write.
  std::array<std::int16_t, jpeg::kLanes> values;
#pragma GCC unroll 4
  for (int i = 0; i < jpeg::kLanes; ++i) values[i] = TakeSymbol(lanes, i, bytes, at[i], windows[i]);
#pragma GCC unroll 4
  for (int i = 0; i < jpeg::kLanes; ++i) {
    lanes.coefficients[i][lanes.place_of[at[i].slot - 1]] = values[i];
  }
}

template <typename Lanes>
HWY_INLINE void RunLanes(Lanes& lanes, const std::uint8_t* bytes) {
  static_assert(jpeg::kLanes == 4, "the loop's condition names each lane");
  Cursors at;
#pragma GCC unroll 4
  for (int i = 0; i < jpeg::kLanes; ++i) at[i] = {lanes.lane[i].bit, lanes.lane[i].slot};
  while (at[0].slot < lanes.lane[0].end_slot && at[1].slot < lanes.lane[1].end_slot &&
         at[2].slot < lanes.lane[2].end_slot && at[3].slot < lanes.lane[3].end_slot) {
    Windows windows;
#pragma GCC unroll 4
    for (int i = 0; i < jpeg::kLanes; ++i) windows[i] = jpeg::WindowAt(bytes, at[i].bit);
    // A window holds any symbol, and then any that Lookup knows.
    using Table = jpeg::HuffmanTable;
    static_assert(Table::kLongestSymbol + Table::kLookupBits + Table::kLongestMagnitude <= 57);
    TakeTurns(lanes, bytes, at, windows);
    TakeTurns(lanes, bytes, at, windows);
  }
#pragma GCC unroll 4
  for (int i = 0; i < jpeg::kLanes; ++i) {
    lanes.lane[i].bit = at[i].bit;
    lanes.lane[i].slot = at[i].slot;
  }
}

inline void ParseLanes(jpeg::ParsingLanes& lanes, const std::uint8_t* bytes) {
  RunLanes(lanes, bytes);
}

inline void DecodeLanes(jpeg::DecodingLanes& lanes, const std::uint8_t* bytes) {
  RunLanes(lanes, bytes);
}

}  // namespace shardline::image::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
