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
#include <utility>

#include "shardline/image/jpeg/entropy/lanes.h"

HWY_BEFORE_NAMESPACE();
namespace shardline::image::HWY_NAMESPACE {

// The loop is bound by its count of instructions. Registers have room for this much of each lane,
// as long as it calls no function.
struct Cursor {
  std::ptrdiff_t last;   // The slot before the lane's next.
  std::uint64_t window;  // The stream from its next bit on.
};
using Cursors = std::array<Cursor, jpeg::kLanes>;

// Moves a lane past a symbol, and returns its value.
HWY_INLINE std::int16_t Pass(jpeg::Lanes& lanes, int lane, const jpeg::Symbol& symbol, Cursor& at) {
  // As in libjpeg, a run that leaves its block ends on the block's last coefficient.
  at.last = std::min(at.last + symbol.advance, (at.last + 1) | (jpeg::kBlockArea - 1));
  lanes.lane[lane].bit += symbol.bits;
  return symbol.Value(std::exchange(at.window, at.window << symbol.bits));
}

HWY_INLINE void Note(jpeg::ParsingLanes& lanes, int lane, std::size_t last, std::int16_t) {
  lanes.block_ends[lane][last / jpeg::kBlockArea] = lanes.lane[lane].bit;
}

HWY_INLINE void Note(jpeg::DecodingLanes& lanes, int lane, std::size_t last, std::int16_t value) {
  lanes.coefficients[lane][lanes.place_of[last]] = value;
}

HWY_INLINE void Refill(const jpeg::Lanes& lanes, const std::uint8_t* bytes, Cursors& at) {
#pragma GCC unroll 4
  for (int i = 0; i < jpeg::kLanes; ++i) at[i].window = jpeg::WindowAt(bytes, lanes.lane[i].bit);
}

// Has each lane take a symbol. Stops at one whose symbol Lookup does not know, and returns that.
template <bool kRefill, typename Lanes>
HWY_INLINE int TakeTurns(Lanes& lanes, const std::uint8_t* bytes, Cursors& at) {
  std::array<std::int16_t, jpeg::kLanes> values;
  const auto note_up_to = [&](int end) HWY_ATTR {
#pragma GCC unroll 4
    for (int i = 0; i < end; ++i) Note(lanes, i, at[i].last, values[i]);
    return end;
  };
#pragma GCC unroll 4
  for (int i = 0; i < jpeg::kLanes; ++i) {
    const jpeg::Symbol& symbol = lanes.table_at[at[i].last + 1]->Lookup(at[i].window);
    if (HWY_UNLIKELY(symbol.bits == 0)) return note_up_to(i);
    values[i] = Pass(lanes, i, symbol, at[i]);
  }
  if (kRefill) Refill(lanes, bytes, at);
  // The stores come last, so that no lane waits on where another will write.
  return note_up_to(jpeg::kLanes);
}

// Returns a lane that has met a rare symbol, or kLanes when one is done.
template <typename Lanes>
HWY_NOINLINE int RunUntilRare(Lanes& lanes, const std::uint8_t* bytes) {
  static_assert(jpeg::kLanes == 4, "the loop's condition names each lane");
  Cursors at;
  std::array<std::ptrdiff_t, jpeg::kLanes> end;
#pragma GCC unroll 4
  for (int i = 0; i < jpeg::kLanes; ++i) {
    at[i].last = std::ptrdiff_t{lanes.lane[i].slot} - 1;
    end[i] = std::ptrdiff_t{lanes.lane[i].end_slot} - 1;
  }
  Refill(lanes, bytes, at);
  int rare = jpeg::kLanes;
  while (at[0].last < end[0] && at[1].last < end[1] && at[2].last < end[2] && at[3].last < end[3]) {
    // A window holds any two symbols that Lookup knows.
    using Table = jpeg::HuffmanTable;
    static_assert(2 * (Table::kLookupBits + Table::kLongestMagnitude) <= 57);
    if (rare = TakeTurns<false>(lanes, bytes, at); HWY_UNLIKELY(rare < jpeg::kLanes)) break;
    if (rare = TakeTurns<true>(lanes, bytes, at); HWY_UNLIKELY(rare < jpeg::kLanes)) break;
  }
#pragma GCC unroll 4
  for (int i = 0; i < jpeg::kLanes; ++i) lanes.lane[i].slot = at[i].last + 1;
  return rare;
}

template <typename Lanes>
void RunLanes(Lanes& lanes, const std::uint8_t* bytes) {
  for (int i = 0; (i = RunUntilRare(lanes, bytes)) < jpeg::kLanes;) {
    jpeg::Lane& lane = lanes.lane[i];
    if (lane.done()) return;
    Cursor at{std::ptrdiff_t{lane.slot} - 1, jpeg::WindowAt(bytes, lane.bit)};
    const std::int16_t value = Pass(lanes, i, lanes.Rare(bytes, lane.bit, lane.slot, lane), at);
    Note(lanes, i, at.last, value);
    lane.slot = at.last + 1;
  }
}

}  // namespace shardline::image::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
