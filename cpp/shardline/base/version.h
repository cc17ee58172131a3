#pragma once

#include <string_view>

namespace shardline {

std::string_view Version();

}  // namespace shardline
