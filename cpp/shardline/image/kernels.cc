#include "shardline/image/simd/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "shardline/image/kernels.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "shardline/image/jpeg/entropy/lanes-inl.h"
#include "shardline/image/jpeg/pixels/idct-inl.h"
#include "shardline/image/resize/resize-inl.h"

#if HWY_ONCE
namespace shardline::image {

HWY_EXPORT(Blend);
HWY_EXPORT(BlendAcross);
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
                       &HWY_DYNAMIC_DISPATCH(DecodeLanes), &HWY_DYNAMIC_DISPATCH(BlendAcross)});
    }
    hwy::GetChosenTarget().Update(hwy::SupportedTargets());
    return found;
  }());
  return kernels;
}

}  // namespace shardline::image
#endif
