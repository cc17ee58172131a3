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

template <int kLane>
HWY_INLINE void Record(jpeg::WalkingLanes& lanes, Cursor after, jpeg::Symbol, std::uint64_t) {
  // The block's last symbol writes last.
  lanes.block_ends[kLane][(after.slot - 1) / jpeg::kBlockArea] = after.bit;
}

template <int kLane>
HWY_INLINE void Record(jpeg::DecodingLanes& lanes, Cursor after, jpeg::Symbol symbol,
                       std::uint64_t window) {
  lanes.coefficients[kLane][lanes.place_of[after.slot - 1]] = symbol.Value(window);
}

template <int kLane, typename Lanes>
HWY_INLINE void TakeSymbol(Lanes& lanes, const std::uint8_t* bytes, Cursor& at,
                           std::uint64_t& window) {
  jpeg::Symbol symbol = lanes.table_at[at.slot]->Lookup(window);
  if (HWY_UNLIKELY(symbol.bits == 0)) {
    symbol = lanes.Rare(bytes, at.bit, at.slot, lanes.lane[kLane]);
    window = jpeg::WindowAt(bytes, at.bit);
  }
  // As in libjpeg, a run that leaves its block ends on the block's last coefficient.
  const std::size_t block_end = (at.slot | (jpeg::kBlockArea - 1)) + 1;
  at = {at.bit + symbol.bits, std::min(at.slot + symbol.advance, block_end)};
  Record<kLane>(lanes, at, symbol, window);
  window <<= symbol.bits;
}

// A window holds any symbol, and then any that Lookup knows.
template <int kLane, typename Lanes>
HWY_INLINE void TakeTwoSymbols(Lanes& lanes, const std::uint8_t* bytes, Cursor& at) {
  std::uint64_t window = jpeg::WindowAt(bytes, at.bit);
  TakeSymbol<kLane>(lanes, bytes, at, window);
  TakeSymbol<kLane>(lanes, bytes, at, window);
}

template <typename Lanes>
HWY_INLINE void RunLanes(Lanes& lanes, const std::uint8_t* bytes) {
  auto& [first, second, third, fourth] = lanes.lane;
  Cursor a{first.bit, first.slot};
  Cursor b{second.bit, second.slot};
  Cursor c{third.bit, third.slot};
  Cursor d{fourth.bit, fourth.slot};
  while (a.slot < first.end_slot && b.slot < second.end_slot && c.slot < third.end_slot &&
         d.slot < fourth.end_slot) {
    TakeTwoSymbols<0>(lanes, bytes, a);
    TakeTwoSymbols<1>(lanes, bytes, b);
    TakeTwoSymbols<2>(lanes, bytes, c);
    TakeTwoSymbols<3>(lanes, bytes, d);
  }
  const auto keep = [](jpeg::Lane& lane, Cursor at) {
    lane.bit = at.bit;
    lane.slot = at.slot;
  };
  keep(first, a);
  keep(second, b);
  keep(third, c);
  keep(fourth, d);
}

inline void WalkLanes(jpeg::WalkingLanes& lanes, const std::uint8_t* bytes) {
  RunLanes(lanes, bytes);
}

inline void DecodeLanes(jpeg::DecodingLanes& lanes, const std::uint8_t* bytes) {
  RunLanes(lanes, bytes);
}

}  // namespace shardline::image::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
