#include "shardline/image/jpeg/indexed_crop.h"

#include "shardline/image/jpeg/entropy/spans.h"
#include "shardline/image/jpeg/pixels/compose.h"

namespace shardline::image::jpeg {

bool DecodeIndexedCrop(const Scan& scan, const IndexedCrop& request, std::uint8_t* out,
                       const Kernels& kernels) {
  const std::optional<Index> index = Index::Open(request.index, scan);
  if (!index) return false;
  const Planes planes(scan, request.crop, request.reduction);
  if (!DecodeSpans(scan, *index, planes, kernels)) return false;

  std::vector<PlaneCrop> crops;
  for (const Plane& plane : planes.all()) {
    crops.push_back({{plane.rows.data, plane.rows.stride}, plane.crop});
  }
  Compose(scan, crops, request.target, request.flip, out, kernels);
  return true;
}

}  // namespace shardline::image::jpeg
