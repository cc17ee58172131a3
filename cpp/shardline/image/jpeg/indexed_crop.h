#pragma once

#include <cstdint>
#include <string_view>

#include "shardline/image/jpeg/index.h"
#include "shardline/image/jpeg/pixels/planes.h"
#include "shardline/image/jpeg/scan.h"

namespace shardline::image::jpeg {

// Fills `planes` from the spans under them. Returns false if the scan is damaged there.
bool DecodeSpans(const Scan& scan, const Index& index, const Planes& planes,
                 const Kernels& kernels);

// For JpegReader::ReductionFor. Dropping frequencies aliases less than libjpeg's averaging.
inline constexpr double kReductionMargin = 1.25;

struct IndexedCrop {
  std::string_view index;  // Untrusted.
  Rect crop;               // Within the picture.
  int reduction = 1;       // As JpegReader::ReductionFor gives it.
  Size target;
  bool flip = false;
};

// Decodes the spans under a crop and resizes it into `out`, as packed grey or RGB. Returns false,
// leaving the JPEG to libjpeg, if the index is not this scan's or the scan is damaged.
bool DecodeIndexedCrop(const Scan& scan, const IndexedCrop& spec, std::uint8_t* out,
                       const Kernels& kernels = VectorKernels().front());

}  // namespace shardline::image::jpeg
