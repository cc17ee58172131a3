#include "shardline/base/version.h"

namespace shardline {

std::string_view Version() { return SHARDLINE_VERSION; }

}  // namespace shardline
