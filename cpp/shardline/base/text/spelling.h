#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace shardline {

// `names` is not empty.
const std::string& NearestName(const std::vector<std::string>& names, std::string_view typed);

// ". Did you mean NAME?" if one of `names` is near enough to be what was meant; otherwise empty.
std::string DidYouMean(const std::vector<std::string>& names, std::string_view typed);

// One spelling for names that people take to be the same: in lower case, with plain letters for
// full-width ones, and without spaces at the ends or dots at the end.
std::string FoldedName(std::string_view name);

}  // namespace shardline
