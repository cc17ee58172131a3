// Transposition within each 16 bytes of some vectors.

#if defined(SHARDLINE_SHUFFLE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SHARDLINE_SHUFFLE_INL_H
#undef SHARDLINE_SHUFFLE_INL_H
#else
#define SHARDLINE_SHUFFLE_INL_H
#endif

#include <hwy/highway.h>

#include <array>

// Targets without arrays of 16-byte vectors fall back on the plain kernels.
#undef SHARDLINE_HAS_VECTOR_ARRAYS
#define SHARDLINE_HAS_VECTOR_ARRAYS                                               \
  (HWY_TARGET != HWY_SCALAR && !HWY_HAVE_SCALABLE && HWY_TARGET != HWY_SVE_256 && \
   HWY_TARGET != HWY_SVE2_128)

HWY_BEFORE_NAMESPACE();
namespace shardline::image::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

#if SHARDLINE_HAS_VECTOR_ARRAYS

template <typename Tag, std::size_t kCount>
using Rows = std::array<hn::Vec<Tag>, kCount>;

// Makes log2(kWays) perfect shuffles. With as many ways as rows and lanes, that transposes them.
template <std::size_t kWays, typename Tag, std::size_t kCount>
HWY_INLINE Rows<Tag, kCount> PerfectShuffle(Tag tag, const Rows<Tag, kCount>& rows) {
  if constexpr (kWays == 1) {
    return rows;
  } else {
    Rows<Tag, kCount> result;
#pragma GCC unroll 8
    for (std::size_t i = 0; i < kCount / 2; ++i) {
      result[2 * i] = hn::InterleaveLower(tag, rows[i], rows[i + kCount / 2]);
      result[2 * i + 1] = hn::InterleaveUpper(tag, rows[i], rows[i + kCount / 2]);
    }
    return PerfectShuffle<kWays / 2>(tag, result);
  }
}

#endif

}  // namespace shardline::image::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
