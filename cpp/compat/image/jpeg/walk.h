#pragma once

#include "shardline/image/jpeg/entropy/parse.h"

namespace shardline::image::jpeg {

using Walked = ParsedScan;

inline std::optional<Walked> Walk(const Scan& scan,
                                  const Kernels& kernels = VectorKernels().front()) {
  return ParseScan(scan, kernels);
}

inline std::uint64_t WalkBytes(const JpegReader& header) { return ParseScanBytes(header); }

}  // namespace shardline::image::jpeg
