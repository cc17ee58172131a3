#include "shardline/image/augment/kernels.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "shardline/image/augment/kernels.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace shardline::image::augment::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128

// Emulated vectors gain nothing, and take minutes to compile with sanitizers.
const Kernels& TargetKernels() { return PlainKernels(); }

#else

namespace hn = hwy::HWY_NAMESPACE;

// Each kernel leaves what does not fill a vector to its plain twin.
constexpr std::size_t kMaxBytes = 64;
using Bytes = hn::CappedTag<std::uint8_t, kMaxBytes>;
using Words = hn::Repartition<std::int16_t, Bytes>;
using UnsignedWords = hn::Repartition<std::uint16_t, Bytes>;
using Ints = hn::Repartition<std::int32_t, Bytes>;
using Sums = hn::Repartition<std::uint64_t, Bytes>;
using ByteVector = hn::Vec<Bytes>;
using WordVector = hn::Vec<Words>;

// Bytes widen to words as their even and odd halves, which takes no shuffle.
template <bool kOdd>
HWY_INLINE WordVector Half(ByteVector bytes) {
  const auto pairs = hn::BitCast(UnsignedWords(), bytes);
  if constexpr (kOdd) return hn::BitCast(Words(), hn::ShiftRight<8>(pairs));
  return hn::BitCast(Words(), hn::And(pairs, hn::Set(UnsignedWords(), 255)));
}

HWY_INLINE WordVector EnhanceHalf(WordVector samples, WordVector dull, Factor factor) {
  const WordVector distance = hn::ShiftLeft<16 - kFactorBits>(hn::Sub(samples, dull));
  const WordVector enhanced = hn::Add(dull, hn::MulHigh(distance, hn::Set(Words(), factor)));
  return hn::Min(hn::Max(enhanced, hn::Zero(Words())), hn::Set(Words(), 255));
}

HWY_INLINE ByteVector Enhance(ByteVector samples, WordVector even_dull, WordVector odd_dull,
                              Factor factor) {
  const WordVector even = EnhanceHalf(Half<false>(samples), even_dull, factor);
  const WordVector odd = EnhanceHalf(Half<true>(samples), odd_dull, factor);
  return hn::BitCast(Bytes(), hn::Or(even, hn::ShiftLeft<8>(odd)));
}

void ScaleAbout(std::uint8_t level, Factor factor, std::uint8_t* samples, std::size_t count) {
  const std::size_t lanes = hn::Lanes(Bytes());
  const WordVector dull = hn::Set(Words(), level);
  for (; count >= lanes; count -= lanes, samples += lanes) {
    hn::StoreU(Enhance(hn::LoadU(Bytes(), samples), dull, dull, factor), Bytes(), samples);
  }
  PlainKernels().scale_about(level, factor, samples, count);
}

void Mask(std::uint8_t bits, std::uint8_t* samples, std::size_t count) {
  const std::size_t lanes = hn::Lanes(Bytes());
  for (; count >= lanes; count -= lanes, samples += lanes) {
    hn::StoreU(hn::And(hn::LoadU(Bytes(), samples), hn::Set(Bytes(), bits)), Bytes(), samples);
  }
  PlainKernels().mask(bits, samples, count);
}

void Solarize(std::uint8_t threshold, std::uint8_t* samples, std::size_t count) {
  const std::size_t lanes = hn::Lanes(Bytes());
  for (; count >= lanes; count -= lanes, samples += lanes) {
    const ByteVector levels = hn::LoadU(Bytes(), samples);
    const auto is_kept = hn::Lt(levels, hn::Set(Bytes(), threshold));
    hn::StoreU(hn::IfThenElse(is_kept, levels, hn::Not(levels)), Bytes(), samples);
  }
  PlainKernels().solarize(threshold, samples, count);
}

template <bool kOdd>
HWY_INLINE hn::Vec<UnsignedWords> ShareOfLuma(ByteVector channel, std::uint16_t weight) {
  const auto levels = hn::BitCast(UnsignedWords(), Half<kOdd>(channel));
  return hn::MulHigh(hn::ShiftLeft<8>(levels), hn::Set(UnsignedWords(), weight));
}

template <bool kOdd>
HWY_INLINE WordVector Luma(ByteVector red, ByteVector green, ByteVector blue) {
  auto sum = hn::Set(UnsignedWords(), kLumaRounding);
  sum = hn::Add(sum, ShareOfLuma<kOdd>(red, kLumaWeights[0]));
  sum = hn::Add(sum, ShareOfLuma<kOdd>(green, kLumaWeights[1]));
  sum = hn::Add(sum, ShareOfLuma<kOdd>(blue, kLumaWeights[2]));
  return hn::BitCast(Words(), hn::ShiftRight<8>(sum));
}

void Saturate(Factor factor, std::uint8_t* rgb, std::size_t pixels) {
  const std::size_t lanes = hn::Lanes(Bytes());
  for (; pixels >= lanes; pixels -= lanes, rgb += 3 * lanes) {
    ByteVector red, green, blue;
    hn::LoadInterleaved3(Bytes(), rgb, red, green, blue);
    const WordVector even = Luma<false>(red, green, blue);
    const WordVector odd = Luma<true>(red, green, blue);
    hn::StoreInterleaved3(Enhance(red, even, odd, factor), Enhance(green, even, odd, factor),
                          Enhance(blue, even, odd, factor), Bytes(), rgb);
  }
  PlainKernels().saturate(factor, rgb, pixels);
}

template <bool kOdd>
HWY_INLINE WordVector SumAcross(const std::uint8_t* at) {
  return hn::Add(
      Half<kOdd>(hn::LoadU(Bytes(), at)),
      hn::Add(Half<kOdd>(hn::LoadU(Bytes(), at - 3)), Half<kOdd>(hn::LoadU(Bytes(), at + 3))));
}

template <bool kOdd>
HWY_INLINE WordVector Smoothed(const std::uint8_t* at, std::size_t stride) {
  constexpr std::int16_t kThirteenth = 5042;  // In 16 fractional bits. Exact for these sums.
  WordVector sum = hn::ShiftLeft<2>(Half<kOdd>(hn::LoadU(Bytes(), at)));
  sum = hn::Add(sum, hn::Add(SumAcross<kOdd>(at), hn::Set(Words(), 6)));
  sum = hn::Add(sum, hn::Add(SumAcross<kOdd>(at - stride), SumAcross<kOdd>(at + stride)));
  return hn::MulHigh(sum, hn::Set(Words(), kThirteenth));
}

void Sharpen(Factor factor, InputLines in, std::size_t count, std::uint8_t* out) {
  const std::size_t lanes = hn::Lanes(Bytes());
  for (; count >= lanes; count -= lanes, in.data += lanes, out += lanes) {
    hn::StoreU(Enhance(hn::LoadU(Bytes(), in.data), Smoothed<false>(in.data, in.stride),
                       Smoothed<true>(in.data, in.stride), factor),
               Bytes(), out);
  }
  PlainKernels().sharpen(factor, in, count, out);
}

HWY_INLINE void Accumulate(ByteVector levels, ByteVector& least, ByteVector& most,
                           hn::Vec<Sums>& sum) {
  least = hn::Min(least, levels);
  most = hn::Max(most, levels);
  sum = hn::Add(sum, hn::SumsOf8(levels));
}

HWY_INLINE void Merge(ByteVector least, ByteVector most, hn::Vec<Sums> sum, ChannelSummary& into) {
  std::array<std::uint8_t, kMaxBytes> levels;
  const std::size_t lanes = hn::Lanes(Bytes());
  hn::StoreU(least, Bytes(), levels.data());
  for (std::size_t i = 0; i < lanes; ++i) into.least = std::min(into.least, levels[i]);
  hn::StoreU(most, Bytes(), levels.data());
  for (std::size_t i = 0; i < lanes; ++i) into.most = std::max(into.most, levels[i]);
  into.sum += hn::GetLane(hn::SumOfLanes(Sums(), sum));
}

// Some targets' vectors cannot be held in arrays or structs, hence the nine variables.
Summary Summarize(const std::uint8_t* rgb, std::size_t pixels) {
  const std::size_t lanes = hn::Lanes(Bytes());
  ByteVector least_red = hn::Set(Bytes(), 255), least_green = least_red, least_blue = least_red;
  ByteVector most_red = hn::Zero(Bytes()), most_green = most_red, most_blue = most_red;
  hn::Vec<Sums> sum_red = hn::Zero(Sums()), sum_green = sum_red, sum_blue = sum_red;
  for (; pixels >= lanes; pixels -= lanes, rgb += 3 * lanes) {
    ByteVector red, green, blue;
    hn::LoadInterleaved3(Bytes(), rgb, red, green, blue);
    Accumulate(red, least_red, most_red, sum_red);
    Accumulate(green, least_green, most_green, sum_green);
    Accumulate(blue, least_blue, most_blue, sum_blue);
  }
  Summary summary = PlainKernels().summarize(rgb, pixels);
  Merge(least_red, most_red, sum_red, summary[0]);
  Merge(least_green, most_green, sum_green, summary[1]);
  Merge(least_blue, most_blue, sum_blue, summary[2]);
  return summary;
}

// A shuffle looks up 16 entries. Each higher bit of a level chooses between two halves.
template <int kEntries>
HWY_INLINE ByteVector Entries(const std::uint8_t* table, ByteVector levels) {
  if constexpr (kEntries == 16) {
    return hn::TableLookupBytes(hn::LoadDup128(Bytes(), table),
                                hn::And(levels, hn::Set(Bytes(), 15)));
  } else {
    constexpr int kHalf = kEntries / 2;
    return hn::IfThenElse(hn::TestBit(levels, hn::Set(Bytes(), kHalf)),
                          Entries<kHalf>(table + kHalf, levels), Entries<kHalf>(table, levels));
  }
}

void LookUp(const Tables& tables, std::uint8_t* rgb, std::size_t pixels) {
  const std::size_t lanes = hn::Lanes(Bytes());
  alignas(16) const Tables aligned = tables;
  for (; pixels >= lanes; pixels -= lanes, rgb += 3 * lanes) {
    ByteVector red, green, blue;
    hn::LoadInterleaved3(Bytes(), rgb, red, green, blue);
    hn::StoreInterleaved3(Entries<256>(aligned[0].data(), red),
                          Entries<256>(aligned[1].data(), green),
                          Entries<256>(aligned[2].data(), blue), Bytes(), rgb);
  }
  PlainKernels().look_up(tables, rgb, pixels);
}

// Drops every fourth byte: within each block of 16, and then the gaps between the blocks.
HWY_INLINE ByteVector PackPixels(hn::Vec<Ints> pixels) {
  alignas(16) static constexpr std::array<std::uint8_t, 16> kBytes{0, 1, 2,  4,  5,  6,
                                                                   8, 9, 10, 12, 13, 14};
  static constexpr std::array<std::int32_t, kMaxBytes / 4> kInts{0, 1, 2,  4,  5,  6,
                                                                 8, 9, 10, 12, 13, 14};
  const ByteVector blocks =
      hn::TableLookupBytes(hn::BitCast(Bytes(), pixels), hn::LoadDup128(Bytes(), kBytes.data()));
  const auto order =
      hn::Min(hn::LoadU(Ints(), kInts.data()), hn::Set(Ints(), hn::Lanes(Ints()) - 1));
  return hn::BitCast(Bytes(), hn::TableLookupLanes(hn::BitCast(Ints(), blocks),
                                                   hn::IndicesFromVec(Ints(), order)));
}

HWY_INLINE hn::Vec<Ints> Positions(std::int32_t first, std::int32_t step) {
  return hn::Add(hn::Set(Ints(), first), hn::Mul(hn::Iota(Ints(), 0), hn::Set(Ints(), step)));
}

void Sample(InputLines source, Ray ray, std::size_t pixels, std::uint8_t* rgb) {
  const std::int32_t lanes = hn::Lanes(Ints());
  const auto* base = reinterpret_cast<const std::int32_t*>(source.data);
  auto x = Positions(ray.x, ray.dx);
  auto y = Positions(ray.y, ray.dy);
  // The last quarter of each store is rubbish, which the next pixels overwrite.
  for (; 3 * pixels >= hn::Lanes(Bytes()); pixels -= lanes, rgb += 3 * lanes) {
    const auto column = hn::ShiftRight<kPositionBits>(x);
    const auto row = hn::Mul(hn::ShiftRight<kPositionBits>(y), hn::Set(Ints(), source.stride));
    const auto offsets = hn::Add(hn::Add(row, column), hn::Add(column, column));
    hn::StoreU(PackPixels(hn::GatherOffset(Ints(), base, offsets)), Bytes(), rgb);
    x = hn::Add(x, hn::Set(Ints(), lanes * ray.dx));
    y = hn::Add(y, hn::Set(Ints(), lanes * ray.dy));
  }
  PlainKernels().sample(source, {hn::GetLane(x), hn::GetLane(y), ray.dx, ray.dy}, pixels, rgb);
}

const Kernels& TargetKernels() {
  static const Kernels kernels{hwy::TargetName(HWY_TARGET),
                               ScaleAbout,
                               Mask,
                               Solarize,
                               Saturate,
                               Sharpen,
                               Summarize,
                               LookUp,
                               Sample};
  return kernels;
}

#endif

}  // namespace
}  // namespace shardline::image::augment::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardline::image::augment {

HWY_EXPORT(TargetKernels);

const Kernels& FastestKernels() { return HWY_DYNAMIC_DISPATCH(TargetKernels)(); }

}  // namespace shardline::image::augment
#endif
