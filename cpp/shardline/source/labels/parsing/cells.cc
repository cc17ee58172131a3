#include "shardline/source/labels/parsing/cells.h"

#include <algorithm>
#include <optional>

#include "shardline/source/text/lines.h"
#include "shardline/source/text/names.h"

namespace shardline::source {
namespace {

bool IsGap(char c) { return c == ' ' || c == '\t'; }

// Moves a quoted string, in which a doubled quote stands for one, from `text` to `cell`.
bool TakeQuoted(std::string_view& text, std::string& cell) {
  const char quote = text.front();
  do {
    const std::size_t close = text.find(quote, 1);
    if (close == std::string_view::npos) return false;
    cell += text.substr(1, close - 1);
    text.remove_prefix(close + 1);
    if (text.starts_with(quote)) cell += quote;
  } while (text.starts_with(quote));
  return true;
}

// Whether a line that starts within quotes has a quote that is not doubled.
bool ClosesQuote(std::string_view line) {
  std::size_t quote = line.find('"');
  while (quote != std::string_view::npos && line.substr(quote).starts_with("\"\"")) {
    quote = line.find('"', quote + 2);
  }
  return quote != std::string_view::npos;
}

// Fills `cells` from `count` on. At a quote that stays open it stops, with `text` and `count` at
// the start of that cell.
bool SplitQuoted(std::string_view& text, char delimiter, Cells& cells, std::size_t& count) {
  for (bool more = true; more; ++count) {
    while (!text.empty() && IsGap(text[0]) && (text[0] != '\t' || delimiter != '\t')) {
      text.remove_prefix(1);
    }
    // Strings are reused from row to row, to spare an allocation for each cell.
    std::string& cell = count < cells.size() ? cells[count] : cells.emplace_back();
    cell.clear();
    const bool quoted = text.starts_with('"');
    std::string_view rest = text;
    if (quoted && !TakeQuoted(rest, cell)) return false;
    text = rest;
    const std::size_t end = delimiter == kBlanks ? text.find_first_of(" \t") : text.find(delimiter);
    cell += TrimBlank(text.substr(0, end));
    if (quoted) cell = std::string(TrimBlank(cell));
    more = end != std::string_view::npos;
    text.remove_prefix(more ? end + 1 : 0);
  }
  while (count > 0 && cells[count - 1].empty()) --count;
  cells.resize(count);
  return true;
}

// Where an image's extension meets a no-break or ideographic space, as in text from a web page.
std::optional<std::size_t> BeforeWideBlank(std::string_view text) {
  std::size_t dot = std::string_view::npos;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '.') dot = i;
    if (dot == std::string_view::npos || (text[i] & 0x80) == 0) continue;
    const std::string_view next = text.substr(i, 3);
    if (HasImageExtension(text.substr(dot, i - dot)) && TrimBlank(next).data() != next.data()) {
      return i;
    }
    dot = std::string_view::npos;
  }
  return std::nullopt;
}

// The path ends with the first word that has an image's extension, or else is the first word.
std::size_t LengthOfPath(std::string_view text) {
  const std::size_t first = std::min(text.find_first_of(" \t"), text.size());
  for (std::size_t start = 0; start < text.size();) {
    const std::size_t end = std::min(text.find_first_of(" \t", start), text.size());
    if (HasImageExtension(text.substr(start, end - start))) return end;
    start = end + 1;
  }
  return BeforeWideBlank(text).value_or(first);
}

bool SplitPathThenLabel(std::string_view text, Cells& cells) {
  text = TrimBlank(text);
  cells.assign(2, "");
  if (!text.starts_with('"')) {
    cells[0] = text.substr(0, LengthOfPath(text));
    text.remove_prefix(cells[0].size());
  } else if (!TakeQuoted(text, cells[0])) {
    return false;
  }
  text = TrimBlank(text);
  if (text.starts_with('"') && !TakeQuoted(text, cells[1])) return false;
  cells[1] += text;
  while (!cells.empty() && cells.back().empty()) cells.pop_back();
  return true;
}

}  // namespace

bool SplitCells(std::string_view text, char delimiter, Cells& cells) {
  return RowSplitter(delimiter, cells).Add(text);
}

bool RowSplitter::Add(std::string_view line) {
  std::string_view text = line;
  if (!rest_.empty()) {
    text = rest_.append("\n").append(line);
    if (!ClosesQuote(line)) return false;
  }
  const bool ended = delimiter_ == kPathThenLabel
                         ? SplitPathThenLabel(text, cells_)
                         : SplitQuoted(text, delimiter_, cells_, finished_);
  if (!ended) rest_ = std::string(text);
  return ended;
}

bool IsRemark(std::string_view text) {
  return text.starts_with('#') || text.starts_with("//") || text.starts_with("```");
}

}  // namespace shardline::source
