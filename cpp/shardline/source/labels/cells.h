#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace shardline::source {

using Cells = std::vector<std::string>;

// Delimiters with a meaning of their own: any run of blanks, and the same but only between a
// path and its label, either of which may hold spaces.
inline constexpr char kBlanks = ' ';
inline constexpr char kPathThenLabel = '\0';

// Replaces `cells` with those of `text`: unquoted, trimmed, and without empty ones at the end.
// False if a quote is still open, so that the row goes on in the next line.
bool SplitCells(std::string_view text, char delimiter, Cells& cells);

// A comment, or the fence round text pasted from a web page.
bool IsRemark(std::string_view text);

// The items of 'a', "b", 3.
Cells SplitListItems(std::string_view text);

}  // namespace shardline::source
