#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace shardline {

// `names` is not empty.
const std::string& NearestName(const std::vector<std::string>& names, std::string_view typed);

// ". Did you mean NAME?" if one of `names` is near enough to be what was meant; otherwise empty.
std::string DidYouMean(const std::vector<std::string>& names, std::string_view typed);

}  // namespace shardline
