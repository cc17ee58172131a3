#include "shardline/source/labels/rows.h"

#include <algorithm>
#include <array>
#include <utility>

#include "shardline/base/text.h"
#include "shardline/source/labels/cells.h"
#include "shardline/source/labels/columns.h"
#include "shardline/source/names.h"

namespace shardline::source {
namespace {

bool StartsLikeJson(LineReader& lines) {
  for (const std::string& line : lines.Head()) {
    std::string_view text = TrimBlank(line);
    if (text.starts_with('[')) text = TrimBlank(text.substr(1));
    if (text.empty() || IsRemark(text)) continue;
    // A table may start with an id in braces.
    return text.starts_with('{') && (text.size() == 1 || text.find(':') != std::string_view::npos);
  }
  return false;
}

// What spreadsheets, pandas and databases write for no value.
bool MeansNoValue(std::string_view cell) {
  constexpr std::array<std::string_view, 6> kWords = {"#N/A", "N/A", "<NA>", "NaN", "NULL", "\\N"};
  return cell.empty() || std::ranges::find(kWords, cell) != kWords.end();
}

// ['a', 'b'], ["a"] or [1, 2], as pandas writes a list into a cell.
bool IsListText(std::string_view cell) {
  return cell.starts_with('[') && cell.ends_with(']') &&
         std::string_view("'\"]0123456789").find(cell[1]) != std::string_view::npos;
}

}  // namespace

std::unique_ptr<RowReader> RowReader::Open(storage::Storage& storage,
                                           const storage::ObjectInfo& file,
                                           const Options& options) {
  auto lines = std::make_unique<LineReader>(storage, file, options.encoding);
  if (StartsLikeJson(*lines)) return ReadJsonRows(std::move(lines), options);
  return ReadTable(std::move(lines), options);
}

RowReader::RowReader(std::unique_ptr<LineReader> lines, Options options)
    : lines_(std::move(lines)), options_(std::move(options)) {}

bool RowReader::Next(Row& row) {
  do {
    row.path.clear();
    row.labels.clear();
    row.label_list = false;
    row.split.reset();
    row.group.clear();
    if (!Read(row)) return false;
  } while (row.path.empty() && row.labels.empty());

  if (row.path.empty()) {
    throw lines_->Problem(row.line, "there is a label but no image; fill it in or delete the row");
  }
  const auto broken = [](const std::string& text) { return text.find('\n') != std::string::npos; };
  if (broken(row.path) || std::ranges::any_of(row.labels, broken)) {
    throw lines_->Problem(row.line, "a path or a label runs on to the next line; check its quotes");
  }
  std::ranges::sort(row.labels);
  row.labels.erase(std::ranges::unique(row.labels).begin(), row.labels.end());
  if (!row.group.empty()) row.group = MeansNoValue(row.group) ? "" : ComposeAccents(row.group);
  return true;
}

void RowReader::AddLabels(std::string_view cell, Row& row) const {
  const auto add = [&](std::string_view label) {
    label = TrimBlank(label);
    if (!MeansNoValue(label)) row.labels.push_back(ComposeAccents(label));
  };
  if (IsListText(cell)) {
    row.label_list = true;
    const std::string_view items = cell.substr(1, cell.size() - 2);
    for (const std::string& item : SplitListItems(items)) add(item);
    return;
  }
  const std::string& separator = options_.label_separator;
  for (std::size_t end = 0; !separator.empty() && (end = cell.find(separator)) < cell.size();) {
    add(cell.substr(0, end));
    cell.remove_prefix(end + separator.size());
  }
  add(cell);
}

void RowReader::SetSplit(std::string_view cell, Row& row) const {
  row.split = SplitCalled(cell);
  if (row.split || MeansNoValue(cell) || IsSplitCell(cell)) return;
  throw lines_->Problem(row.line, fmt::format("'{}' is not a split; write train, validation or "
                                              "test, or pass --split-column none",
                                              cell));
}

}  // namespace shardline::source
