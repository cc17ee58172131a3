#pragma once

#include <nlohmann/json_fwd.hpp>

namespace shardline {

// Keeps keys in the order written, since people read our files.
using Json = nlohmann::ordered_json;

}  // namespace shardline
