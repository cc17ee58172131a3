#include "shardline/image/simd/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "shardline/image/kernels.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "shardline/image/jpeg/entropy/lanes-inl.h"
#include "shardline/image/jpeg/pixels/idct-inl.h"
#include "shardline/image/resize/resize-inl.h"

HWY_BEFORE_NAMESPACE();
namespace shardline::image::HWY_NAMESPACE {
namespace {

Kernels TargetKernels() {
  Kernels kernels = PlainKernels();
  kernels.name = hwy::TargetName(HWY_TARGET);
  kernels.walk_lanes = RunLanes<jpeg::ParsingLanes>;
  kernels.decode_lanes = RunLanes<jpeg::DecodingLanes>;
#if SHARDLINE_HAS_VECTOR_ARRAYS
  kernels.blend = Blend;
  kernels.blend_across = BlendAcross<>;
  kernels.transpose = Transpose;
  kernels.to_rgb = ToRgb;
  kernels.inverse_dct = InverseDct;
#endif
  return kernels;
}

}  // namespace
}  // namespace shardline::image::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardline::image {

HWY_EXPORT(TargetKernels);

const std::vector<Kernels>& VectorKernels() {
  // Never destroyed, as threads may decode while the process exits.
  static const auto& kernels = *new std::vector<Kernels>([] {
    std::vector<Kernels> found;
    const std::vector<std::int64_t> targets = hwy::SupportedAndGeneratedTargets();
    for (const std::int64_t target : targets) {
      hwy::GetChosenTarget().Update(target);
      found.push_back(HWY_DYNAMIC_DISPATCH(TargetKernels)());
    }
    hwy::GetChosenTarget().Update(hwy::SupportedTargets());
    return found;
  }());
  return kernels;
}

}  // namespace shardline::image
#endif
