#pragma once

#include "shardline/base/error.h"
#include "shardline/source/listing/sample.h"

namespace shardline::source {

// The values of --layout under which the sample's paths make sense, the likeliest first.
Suggestions LikelyLayouts(const Sample& sample);

}  // namespace shardline::source
