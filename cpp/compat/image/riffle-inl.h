#if defined(SHARDLINE_RIFFLE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SHARDLINE_RIFFLE_INL_H
#undef SHARDLINE_RIFFLE_INL_H
#else
#define SHARDLINE_RIFFLE_INL_H
#endif

#include "shardline/image/simd/shuffle-inl.h"

HWY_BEFORE_NAMESPACE();
namespace shardline::image::HWY_NAMESPACE {

#if SHARDLINE_HAS_VECTOR_ARRAYS
template <std::size_t kWays, typename Tag, std::size_t kCount>
HWY_INLINE Rows<Tag, kCount> Riffle(Tag tag, const Rows<Tag, kCount>& rows) {
  return PerfectShuffle<kWays>(tag, rows);
}
#endif

}  // namespace shardline::image::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
