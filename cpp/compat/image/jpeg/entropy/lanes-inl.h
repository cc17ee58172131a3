#if defined(SHARDLINE_COMPAT_LANES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SHARDLINE_COMPAT_LANES_INL_H
#undef SHARDLINE_COMPAT_LANES_INL_H
#else
#define SHARDLINE_COMPAT_LANES_INL_H
#endif

HWY_BEFORE_NAMESPACE();
namespace shardline::image::HWY_NAMESPACE {

inline void WalkLanes(jpeg::ParsingLanes& lanes, const std::uint8_t* bytes) {
  ParseLanes(lanes, bytes);
}

}  // namespace shardline::image::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
