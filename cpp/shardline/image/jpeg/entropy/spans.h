#pragma once

#include "shardline/image/jpeg/index.h"
#include "shardline/image/jpeg/pixels/planes.h"

namespace shardline::image::jpeg {

// Fills `planes` from the spans under them. Returns false if the scan is damaged there.
bool DecodeSpans(const Scan& scan, const Index& index, const Planes& planes,
                 const Kernels& kernels);

}  // namespace shardline::image::jpeg
