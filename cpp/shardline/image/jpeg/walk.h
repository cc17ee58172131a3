#pragma once

#include <cstdint>
#include <string>

#include "shardline/image/jpeg/scan.h"

namespace shardline::image::jpeg {

// Reads every symbol up to the end marker, and returns the scan's index. An index means that the
// scan is flawless. An empty result means only that libjpeg must judge.
std::string WalkAndIndex(const Scan& scan, const Kernels& kernels = VectorKernels().front());

// The same, or empty for a JPEG that has no Scan.
std::string IndexOf(const JpegReader& header);

// What a walk holds at once.
std::uint64_t WalkBytes(const JpegReader& header);

}  // namespace shardline::image::jpeg
