#pragma once

#include "shardline/source/listing/lister.h"

namespace shardline::source {

using Walk = Lister;

}  // namespace shardline::source
