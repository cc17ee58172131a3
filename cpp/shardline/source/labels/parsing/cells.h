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

// SplitCells for a row that comes a line at a time, in time that grows with its length.
class RowSplitter {
 public:
  RowSplitter(char delimiter, Cells& cells) : delimiter_(delimiter), cells_(cells) {}

  // True if the row ends with this line.
  bool Add(std::string_view line);

 private:
  const char delimiter_;
  Cells& cells_;
  std::size_t finished_ = 0;  // So many cells are whole.
  std::string rest_;          // The text after them, in which a quote is open.
};

// A comment, or the fence round text pasted from a web page.
bool IsRemark(std::string_view text);

}  // namespace shardline::source
