// The inverse DCT of several blocks at once.

#if defined(SHARDLINE_IDCT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SHARDLINE_IDCT_INL_H
#undef SHARDLINE_IDCT_INL_H
#else
#define SHARDLINE_IDCT_INL_H
#endif

#include <hwy/highway.h>

#include <array>

#include "shardline/image/jpeg/pixels/idct.h"
#include "shardline/image/simd/kernels.h"
#include "shardline/image/simd/shuffle-inl.h"

HWY_BEFORE_NAMESPACE();
namespace shardline::image::HWY_NAMESPACE {

#if SHARDLINE_HAS_VECTOR_ARRAYS

// Pixels mirror each other but for the sign of the odd frequencies, and the even frequencies are
// a transform of half the size.
template <typename Tag, std::size_t kSide>
HWY_INLINE Rows<Tag, kSide> TransformRows(Tag tag, const Rows<Tag, kSide>& in) {
  const auto weighted = [&](int frequency, int pixel) HWY_ATTR {
    const auto weight = hn::Set(tag, jpeg::Basis(kSide, frequency, pixel));
    return hn::MulFixedPoint15(in[frequency], weight);
  };
  if constexpr (kSide == 1) {
    return {weighted(0, 0)};
  } else {
    constexpr std::size_t kHalf = kSide / 2;
    Rows<Tag, kHalf> even;
#pragma GCC unroll 4
    for (std::size_t i = 0; i < kHalf; ++i) even[i] = in[2 * i];
    even = TransformRows(tag, even);

    Rows<Tag, kSide> out;
#pragma GCC unroll 4
    for (std::size_t pixel = 0; pixel < kHalf; ++pixel) {
      auto odd = weighted(1, pixel);
#pragma GCC unroll 4
      for (std::size_t k = 3; k < kSide; k += 2) odd = hn::Add(odd, weighted(k, pixel));
      out[pixel] = hn::Add(even[pixel], odd);
      out[kSide - 1 - pixel] = hn::Sub(even[pixel], odd);
    }
    return out;
  }
}

template <std::size_t kSide, typename Tag>
HWY_INLINE void TransformGroups(Tag tag, const jpeg::Strip& strip, std::int16_t* coefficients,
                                OutputLines out) {
  const std::size_t width = strip.width;
  Rows<Tag, kSide> rows;
#pragma GCC unroll 8
  for (std::size_t i = 0; i < kSide; ++i) {
    std::int16_t* const row = coefficients + i * width;
    rows[i] = hn::Mul(hn::LoadU(tag, row), hn::LoadDup128(tag, strip.steps[i].data()));
    hn::StoreU(hn::Zero(tag), tag, row);
  }
  rows = TransformRows(tag, PerfectShuffle<kSide>(tag, TransformRows(tag, rows)));

  const hn::Rebind<std::uint8_t, Tag> bytes;
  const auto middle = hn::Set(tag, (128 << jpeg::kPixelBits) + (1 << (jpeg::kPixelBits - 1)));
#pragma GCC unroll 8
  for (std::size_t i = 0; i < kSide; ++i) {
    const auto pixels = hn::ShiftRight<jpeg::kPixelBits>(hn::SaturatedAdd(rows[i], middle));
    hn::StoreU(hn::DemoteTo(bytes, pixels), bytes, out[i]);
  }
}

template <std::size_t kSide>
void TransformStrip(const jpeg::Strip& strip, std::int16_t* coefficients, OutputLines out) {
  const hn::CappedTag<std::int16_t, 32> wide;
  const hn::Full128<std::int16_t> narrow;
  std::size_t x = 0;
  for (; x + hn::Lanes(wide) <= strip.width; x += hn::Lanes(wide)) {
    TransformGroups<kSide>(wide, strip, coefficients + x, {out.data + x, out.stride});
  }
  for (; x < strip.width; x += jpeg::kStripGroup) {
    TransformGroups<kSide>(narrow, strip, coefficients + x, {out.data + x, out.stride});
  }
}

inline void InverseDct(const jpeg::Strip& strip, std::int16_t* coefficients, OutputLines out) {
  switch (strip.side) {
    case 1:
      return TransformStrip<1>(strip, coefficients, out);
    case 2:
      return TransformStrip<2>(strip, coefficients, out);
    case 4:
      return TransformStrip<4>(strip, coefficients, out);
    default:
      return TransformStrip<8>(strip, coefficients, out);
  }
}

#endif

}  // namespace shardline::image::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
