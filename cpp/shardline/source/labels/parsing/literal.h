#pragma once

// Values as Python, NumPy and labelling tools print them into a cell.

#include <optional>
#include <string_view>

#include "shardline/base/json/json_fwd.h"

namespace shardline::source {

// What a cell such as ['a' 'b'], (1, 2), np.str_('a') or {"choices": ["a"]} stands for. Lists,
// tuples, sets and arrays all become arrays, and numbers keep their digits, as strings. Nothing if
// the cell is plain text, or is malformed.
std::optional<Json> ParseLiteral(std::string_view cell);

// Whether the cell can only have been meant as such a value.
bool StartsLikeLiteral(std::string_view cell);

}  // namespace shardline::source
