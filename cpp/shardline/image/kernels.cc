#include "shardline/image/kernels.h"

#include <algorithm>

// These add compile time and no speed.
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_AVX3_DL)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "shardline/image/kernels.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "shardline/image/jpeg/idct-inl.h"
#include "shardline/image/jpeg/lanes-inl.h"
#include "shardline/image/shuffle-inl.h"

HWY_BEFORE_NAMESPACE();
namespace shardline::image::HWY_NAMESPACE {
namespace {

// No wider than a column of a strip (see resize.cc), so that columns need no scalar tail.
using Words = hn::CappedTag<std::int16_t, 32>;
using Bytes = hn::Rebind<std::uint8_t, Words>;
using WordVector = hn::Vec<Words>;

HWY_INLINE WordVector AddTap(WordVector sum, const std::uint8_t* in, WordVector weight) {
  const WordVector pixels = hn::ShiftLeft<7>(hn::PromoteTo(Words(), hn::LoadU(Bytes(), in)));
  return hn::SaturatedAdd(sum, hn::MulFixedPoint15(pixels, weight));
}

HWY_INLINE void StoreSum(WordVector sum, std::uint8_t* out) {
  hn::StoreU(hn::DemoteTo(Bytes(), hn::ShiftRight<7>(sum)), Bytes(), out);
}

HWY_INLINE void BlendOneVector(InputLines in, Taps taps, std::size_t x, std::uint8_t* out) {
  WordVector sum = hn::Set(Words(), 1 << 6);
  for (int k = 0; k < taps.count; ++k) {
    sum = AddTap(sum, in[taps.first + k] + x, hn::Set(Words(), taps.weights[k]));
  }
  StoreSum(sum, out + x);
}

// Three at a time share the loop and the weights, and an RGB column is a multiple of three.
HWY_INLINE void BlendThreeVectors(InputLines in, Taps taps, std::size_t x, std::uint8_t* out) {
  const std::size_t lanes = hn::Lanes(Words());
  WordVector a = hn::Set(Words(), 1 << 6);
  WordVector b = a;
  WordVector c = a;
  const std::uint8_t* line = in[taps.first] + x;
  for (int k = 0; k < taps.count; ++k, line += in.stride) {
    const WordVector weight = hn::Set(Words(), taps.weights[k]);
    a = AddTap(a, line, weight);
    b = AddTap(b, line + lanes, weight);
    c = AddTap(c, line + 2 * lanes, weight);
  }
  StoreSum(a, out + x);
  StoreSum(b, out + x + lanes);
  StoreSum(c, out + x + 2 * lanes);
}

void Blend(InputLines in, const Taps* taps, std::size_t count, std::size_t length,
           OutputLines out) {
  const std::size_t lanes = hn::Lanes(Words());
  if (length < lanes) {
    PlainKernels().blend(in, taps, count, length, out);
    return;
  }
  for (std::size_t line = 0; line < count; ++line) {
    const Taps tap = taps[line];
    std::size_t x = 0;
    for (; x + 3 * lanes <= length; x += 3 * lanes) BlendThreeVectors(in, tap, x, out[line]);
    // The last vector overlaps the one before it, so nothing past the line is touched.
    for (; x < length; x += lanes) BlendOneVector(in, tap, std::min(x, length - lanes), out[line]);
  }
}

#if SHARDLINE_HAS_VECTOR_ARRAYS

void Transpose(InputLines in, std::size_t width, std::size_t height, OutputLines out) {
  const hn::Full128<std::uint8_t> row;
  for (std::size_t y = 0; y < height; y += kTile) {
    for (std::size_t x = 0; x < width; x += kTile) {
      Rows<decltype(row), kTile> tile;
#pragma GCC unroll 16
      for (std::size_t i = 0; i < kTile; ++i) tile[i] = hn::LoadU(row, in[y + i] + x);
      tile = PerfectShuffle<kTile>(row, tile);
#pragma GCC unroll 16
      for (std::size_t i = 0; i < kTile; ++i) hn::StoreU(tile[i], row, out[x + i] + y);
    }
  }
}

#else

void Transpose(InputLines in, std::size_t width, std::size_t height, OutputLines out) {
  PlainKernels().transpose(in, width, height, out);
}

#endif

// What Cb and Cr add to each of red, green and blue, with 6 fractional bits.
HWY_INLINE WordVector Tint(WordVector chroma, std::int16_t factor) {
  const WordVector centred = hn::ShiftLeft<7>(hn::Sub(chroma, hn::Set(Words(), 128)));
  return hn::MulFixedPoint15(centred, hn::Set(Words(), factor));
}

HWY_INLINE hn::Vec<Bytes> Tinted(WordVector luma, WordVector tint) {
  const WordVector sum = hn::Add(hn::Add(hn::ShiftLeft<6>(luma), hn::Set(Words(), 1 << 5)), tint);
  return hn::DemoteTo(Bytes(), hn::ShiftRight<6>(sum));
}

void ToRgb(InputLines ycbcr, std::size_t count, std::uint8_t* rgb) {
  const std::size_t lanes = hn::Lanes(Words());
  std::size_t i = 0;
  for (; i + lanes <= count; i += lanes) {
    const WordVector luma = hn::PromoteTo(Words(), hn::LoadU(Bytes(), ycbcr[0] + i));
    const WordVector cb = hn::PromoteTo(Words(), hn::LoadU(Bytes(), ycbcr[1] + i));
    const WordVector cr = hn::PromoteTo(Words(), hn::LoadU(Bytes(), ycbcr[2] + i));
    hn::StoreInterleaved3(Tinted(luma, Tint(cr, kRedOfCr)),
                          Tinted(luma, hn::Add(Tint(cb, kGreenOfCb), Tint(cr, kGreenOfCr))),
                          Tinted(luma, Tint(cb, kBlueOfCb)), Bytes(), rgb + 3 * i);
  }
  PlainKernels().to_rgb({ycbcr.data + i, ycbcr.stride}, count - i, rgb + 3 * i);
}

}  // namespace
}  // namespace shardline::image::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardline::image {

HWY_EXPORT(Blend);
HWY_EXPORT(Transpose);
HWY_EXPORT(ToRgb);
HWY_EXPORT(InverseDct);
HWY_EXPORT(ParseLanes);
HWY_EXPORT(DecodeLanes);

const std::vector<Kernels>& VectorKernels() {
  // Never destroyed, as threads may decode while the process exits.
  static const auto& kernels = *new std::vector<Kernels>([] {
    std::vector<Kernels> found;
    const std::vector<std::int64_t> targets = hwy::SupportedAndGeneratedTargets();
    for (const std::int64_t target : targets) {
      hwy::GetChosenTarget().Update(target);
      found.push_back({hwy::TargetName(target), &HWY_DYNAMIC_DISPATCH(Blend),
                       &HWY_DYNAMIC_DISPATCH(Transpose), &HWY_DYNAMIC_DISPATCH(ToRgb),
                       &HWY_DYNAMIC_DISPATCH(InverseDct), &HWY_DYNAMIC_DISPATCH(ParseLanes),
                       &HWY_DYNAMIC_DISPATCH(DecodeLanes)});
    }
    hwy::GetChosenTarget().Update(hwy::SupportedTargets());
    return found;
  }());
  return kernels;
}

}  // namespace shardline::image
#endif
