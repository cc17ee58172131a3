#include "shardline/image/kernels.h"

#include <algorithm>
#include <array>

// These add compile time and no speed.
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_AVX3_DL)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "shardline/image/kernels.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace shardline::image::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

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

#if HWY_TARGET == HWY_SCALAR || HWY_HAVE_SCALABLE || HWY_TARGET == HWY_SVE_256 || \
    HWY_TARGET == HWY_SVE2_128

// These targets have no arrays of 16-byte vectors.
void Transpose(InputLines in, std::size_t width, std::size_t height, OutputLines out) {
  PlainKernels().transpose(in, width, height, out);
}

#else

using TileRow = hn::Full128<std::uint8_t>;
using Tile = std::array<hn::Vec<TileRow>, kTile>;

// A perfect shuffle of the tile's 256 bytes. Four of them transpose it.
HWY_INLINE Tile Riffle(const Tile& tile) {
  Tile result;
#pragma GCC unroll 8
  for (std::size_t i = 0; i < kTile / 2; ++i) {
    result[2 * i] = hn::InterleaveLower(TileRow(), tile[i], tile[i + kTile / 2]);
    result[2 * i + 1] = hn::InterleaveUpper(TileRow(), tile[i], tile[i + kTile / 2]);
  }
  return result;
}

void Transpose(InputLines in, std::size_t width, std::size_t height, OutputLines out) {
  for (std::size_t y = 0; y < height; y += kTile) {
    for (std::size_t x = 0; x < width; x += kTile) {
      Tile tile;
#pragma GCC unroll 16
      for (std::size_t i = 0; i < kTile; ++i) tile[i] = hn::LoadU(TileRow(), in[y + i] + x);
      tile = Riffle(Riffle(Riffle(Riffle(tile))));
#pragma GCC unroll 16
      for (std::size_t i = 0; i < kTile; ++i) hn::StoreU(tile[i], TileRow(), out[x + i] + y);
    }
  }
}

#endif

}  // namespace
}  // namespace shardline::image::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardline::image {

HWY_EXPORT(Blend);
HWY_EXPORT(Transpose);

const std::vector<Kernels>& VectorKernels() {
  static const std::vector<Kernels> kernels = [] {
    std::vector<Kernels> found;
    const std::vector<std::int64_t> targets = hwy::SupportedAndGeneratedTargets();
    for (const std::int64_t target : targets) {
      hwy::GetChosenTarget().Update(target);
      found.push_back({hwy::TargetName(target), &HWY_DYNAMIC_DISPATCH(Blend),
                       &HWY_DYNAMIC_DISPATCH(Transpose)});
    }
    hwy::GetChosenTarget().Update(hwy::SupportedTargets());
    return found;
  }();
  return kernels;
}

}  // namespace shardline::image
#endif
