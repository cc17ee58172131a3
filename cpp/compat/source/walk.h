#pragma once

#include "shardline/source/lister.h"

namespace shardline::source {

using Walk = Lister;

}  // namespace shardline::source
