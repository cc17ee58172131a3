#include "shardline/image/jpeg/indexed_crop.h"

#include "shardline/image/jpeg/spans.h"

namespace shardline::image::jpeg {

bool DecodeIndexedCrop(const Scan& scan, const IndexedCrop& request, std::uint8_t* out,
                       const Kernels& kernels) {
  const std::optional<Index> index = Index::Open(request.index, scan);
  if (!index) return false;
  const Planes planes(scan, request.crop, request.reduction);
  if (!DecodeSpans(scan, *index, planes, kernels)) return false;

  const auto resize = [&](const Plane& plane, std::uint8_t* to) {
    const InputLines rows{plane.rows.data, plane.rows.stride};
    Resize({rows, 1, plane.crop, request.target, request.flip}, to, kernels);
  };
  if (planes.all().size() == 1) {
    resize(planes.all().front(), out);
    return true;
  }

  // Each plane goes straight to the target's size, so colour is never upsampled to the source's.
  const std::size_t count = Area(request.target);
  thread_local std::vector<std::uint8_t> buffer;
  const Scratch scratch(buffer, kMaxComponents * Scratch::Stride(count));
  const OutputLines resized{scratch.data(), Scratch::Stride(count)};
  for (int c = 0; c < kMaxComponents; ++c) resize(planes.all()[c], resized[c]);
  if (scan.is_ycbcr) {
    kernels.to_rgb({resized.data, resized.stride}, count, out);
    return true;
  }
  for (std::size_t i = 0; i < count; ++i) {
    for (int c = 0; c < kMaxComponents; ++c) *out++ = resized[c][i];
  }
  return true;
}

}  // namespace shardline::image::jpeg
