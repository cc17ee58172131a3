// The vector kernels that resize pixels and convert their colour.

#if defined(SHARDLINE_RESIZE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SHARDLINE_RESIZE_INL_H
#undef SHARDLINE_RESIZE_INL_H
#else
#define SHARDLINE_RESIZE_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>

#include "shardline/image/resize/filter.h"
#include "shardline/image/simd/kernels.h"
#include "shardline/image/simd/shuffle-inl.h"

HWY_BEFORE_NAMESPACE();
namespace shardline::image::HWY_NAMESPACE {

#if SHARDLINE_HAS_VECTOR_ARRAYS

// No wider than a column of a strip (see resize.h), so that columns need no scalar tail.
using Bytes = hn::CappedTag<std::uint8_t, 32>;
using Words = hn::Repartition<std::int16_t, Bytes>;
using ByteVector = hn::Vec<Bytes>;
using WordVector = hn::Vec<Words>;
inline constexpr std::size_t kVectorBytes = hn::MaxLanes(Bytes());

// A vector of bytes as words: the first eight of each 16 bytes, and the last eight. That order
// needs no move across halves of a vector, which is slow.
using WordPair = std::array<WordVector, 2>;

HWY_INLINE WordPair AsHighBytes(ByteVector bytes) {
  return {hn::BitCast(Words(), hn::InterleaveLower(Bytes(), hn::Zero(Bytes()), bytes)),
          hn::BitCast(Words(), hn::InterleaveUpper(Bytes(), hn::Zero(Bytes()), bytes))};
}

// Drops the fractional bits, and clamps.
template <int kBits>
HWY_INLINE ByteVector ToBytes(const WordPair& words) {
  const WordVector low = hn::ShiftRight<kBits>(words[0]);
  const WordVector high = hn::ShiftRight<kBits>(words[1]);
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  return ByteVector{_mm256_packus_epi16(low.raw, high.raw)};  // Highway 1.0 has no name for it.
#else
  const hn::Half<Bytes> half;
  return hn::Combine(Bytes(), hn::DemoteTo(half, high), hn::DemoteTo(half, low));
#endif
}

template <int kBits>
HWY_INLINE WordVector ShiftInZeros(WordVector words) {
  return hn::BitCast(Words(),
                     hn::ShiftRight<kBits>(hn::BitCast(hn::RebindToUnsigned<Words>(), words)));
}

HWY_INLINE WordVector AddTap(WordVector sum, WordVector high_bytes, WordVector weight) {
  return hn::SaturatedAdd(sum, hn::MulFixedPoint15(ShiftInZeros<1>(high_bytes), weight));
}

// With kTaps of 0 it takes any number. With another, the weights stay in registers.
template <int kTaps>
HWY_INLINE void BlendLine(InputLines in, Taps taps, std::size_t length,
                          std::uint8_t* HWY_RESTRICT out) {
  const int count = kTaps > 0 ? kTaps : taps.count;
  const std::uint8_t* const first = in[taps.first];
  Rows<Words, kTaps> weights;
#pragma GCC unroll 4
  for (int k = 0; k < kTaps; ++k) weights[k] = hn::Set(Words(), taps.weights[k]);
  const auto blend_at = [&](std::size_t x) HWY_ATTR {
    WordPair sum{hn::Set(Words(), 1 << 6), hn::Set(Words(), 1 << 6)};
#pragma GCC unroll 4
    for (int k = 0; k < count; ++k) {
      const WordVector weight = kTaps > 0 ? weights[k] : hn::Set(Words(), taps.weights[k]);
      const WordPair pixels = AsHighBytes(hn::LoadU(Bytes(), first + k * in.stride + x));
      sum = {AddTap(sum[0], pixels[0], weight), AddTap(sum[1], pixels[1], weight)};
    }
    hn::StoreU(ToBytes<7>(sum), Bytes(), out + x);
  };
  // The last vector overlaps the one before it, so nothing past the line is touched.
  for (std::size_t x = 0; x < length; x += kVectorBytes)
    blend_at(std::min(x, length - kVectorBytes));
}

inline void Blend(InputLines in, const Taps* taps, std::size_t count, std::size_t length,
                  OutputLines out) {
  if (length < kVectorBytes) {
    PlainKernels().blend(in, taps, count, length, out);
    return;
  }
  for (std::size_t line = 0; line < count; ++line) {
    switch (taps[line].count) {
      case 2:
        BlendLine<2>(in, taps[line], length, out[line]);
        break;
      case 3:
        BlendLine<3>(in, taps[line], length, out[line]);
        break;
      case 4:
        BlendLine<4>(in, taps[line], length, out[line]);
        break;
      default:
        BlendLine<0>(in, taps[line], length, out[line]);
    }
  }
}

// 16 bytes from `low`, and from `high` if a vector has room for more.
template <typename Tag>
HWY_INLINE hn::Vec<Tag> LoadBlocks(Tag tag, const hn::TFromD<Tag>* low,
                                   const hn::TFromD<Tag>* high) {
  if constexpr (kVectorBytes == 16) {
    return hn::LoadU(tag, low);
  } else {
    const hn::Half<Tag> half;
    return hn::Combine(tag, hn::LoadU(half, high), hn::LoadU(half, low));
  }
}

// The taps of the outputs in one vector of a WordPair: a group for each 16 bytes.
template <int kTaps>
class GroupTaps {
 public:
  HWY_INLINE GroupTaps(const Filter& filter, std::size_t low) {
    const std::size_t high = low + kVectorBytes - 16;
    std::array<std::array<std::int16_t, Filter::kGroup>, 2> picks;
    for (int i = 0; i < 2; ++i) {
      const int* const first = &filter.first[i == 0 ? low : high];
      const int start = start_[i] = std::min(first[0], first[Filter::kGroup - 1]);
      // Each word takes a pixel as its high byte, and zero as its low one.
      for (std::size_t x = 0; x < Filter::kGroup; ++x) picks[i][x] = (first[x] - start) << 8 | 0x80;
    }
    picks_[0] = LoadBlocks(Words(), picks[0].data(), picks[1].data());
    picks_[1] = hn::Add(picks_[0], hn::Set(Words(), 1 << 8));
#pragma GCC unroll 5
    for (int k = 0; k < kTaps; ++k) {
      weights_[k] =
          LoadBlocks(Words(), filter.WeightsOfTap(k) + low, filter.WeightsOfTap(k) + high);
    }
  }

  HWY_INLINE WordVector Sum(const std::uint8_t* line) const {
    WordVector sum = hn::Set(Words(), 1 << 6);
#pragma GCC unroll 5
    for (int k = 0; k < kTaps; ++k) {
      const std::uint8_t* const from = line + k / 2 * 2;  // Two taps share a load.
      const ByteVector bytes = LoadBlocks(Bytes(), from + start_[0], from + start_[1]);
      const ByteVector pixels = hn::TableLookupBytesOr0(bytes, hn::BitCast(Bytes(), picks_[k % 2]));
      sum = AddTap(sum, hn::BitCast(Words(), pixels), weights_[k]);
    }
    return sum;
  }

 private:
  Rows<Words, 2> picks_;
  Rows<Words, kTaps> weights_;
  std::array<std::ptrdiff_t, 2> start_;
};

template <int kTaps = 1>
void BlendAcross(InputLines in, const Filter& filter, std::size_t count, OutputLines out) {
  if constexpr (kTaps < Filter::kMostNarrowTaps) {
    if (filter.taps > kTaps) return BlendAcross<kTaps + 1>(in, filter, count, out);
  }
  for (std::size_t x = 0; x < filter.padded_count(); x += kVectorBytes) {
    const GroupTaps<kTaps> low(filter, x);
    const GroupTaps<kTaps> high(filter, x + Filter::kGroup);
    for (std::size_t line = 0; line < count; ++line) {
      hn::StoreU(ToBytes<7>({low.Sum(in[line]), high.Sum(in[line])}), Bytes(), out[line] + x);
    }
  }
}

inline void Transpose(InputLines in, std::size_t width, std::size_t height, OutputLines out) {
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

inline void ToRgb(InputLines ycbcr, std::size_t count, std::uint8_t* rgb) {
  if (count < kVectorBytes) {
    PlainKernels().to_rgb(ycbcr, count, rgb);
    return;
  }
  const auto times = [](WordVector chroma, std::int16_t factor) HWY_ATTR {
    return hn::MulFixedPoint15(hn::ShiftRight<1>(chroma), hn::Set(Words(), factor));
  };
  const ByteVector middle = hn::Set(Bytes(), 128);
  for (std::size_t next = 0; next < count; next += kVectorBytes) {
    const std::size_t x = std::min(next, count - kVectorBytes);
    const WordPair y = AsHighBytes(hn::LoadU(Bytes(), ycbcr[0] + x));
    const WordPair cb = AsHighBytes(hn::Sub(hn::LoadU(Bytes(), ycbcr[1] + x), middle));
    const WordPair cr = AsHighBytes(hn::Sub(hn::LoadU(Bytes(), ycbcr[2] + x), middle));
    WordPair red;
    WordPair green;
    WordPair blue;
#pragma GCC unroll 2
    for (int i = 0; i < 2; ++i) {
      // Sums have 6 fractional bits.
      const WordVector luma = hn::Add(ShiftInZeros<2>(y[i]), hn::Set(Words(), 1 << 5));
      red[i] = hn::Add(luma, times(cr[i], kRedOfCr));
      green[i] = hn::Add(luma, hn::Add(times(cb[i], kGreenOfCb), times(cr[i], kGreenOfCr)));
      blue[i] = hn::Add(luma, times(cb[i], kBlueOfCb));
    }
    hn::StoreInterleaved3(ToBytes<6>(red), ToBytes<6>(green), ToBytes<6>(blue), Bytes(),
                          rgb + 3 * x);
  }
}

#endif

}  // namespace shardline::image::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
