#include "shardline/source/labels/parsing/rows.h"

#include <algorithm>
#include <array>
#include <utility>

#include "shardline/base/text/text.h"
#include "shardline/source/labels/parsing/cells.h"
#include "shardline/source/labels/parsing/columns.h"
#include "shardline/source/selection/names.h"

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
  auto lines = std::make_unique<LineReader>(storage, file,
                                            HoldsPythonRows(file.path) ? "" : options.encoding);
  if (StartsLikeJson(*lines)) return ReadJsonRows(std::move(lines), options);
  return ReadTable(std::move(lines), options);
}

std::unique_ptr<RowReader> RowReader::OpenCorrections(storage::Storage& storage,
                                                      const storage::ObjectInfo& file,
                                                      const std::string& encoding) {
  return Open(storage, file, {.encoding = encoding, .relabel = file.path});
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
    row.negative = row.uncertain = false;
    row.columns.clear();
    row.stored.reset();
    if (!Read(row)) return false;
  } while (row.path.empty() && row.labels.empty());

  if (row.path.empty()) {
    throw lines_->Problem(row.line, "there is a label but no image; fill it in or delete the row");
  }
  row.negative = row.labels.empty() && (row.negative || row.label_list);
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

bool RowReader::AddFlag(std::string_view name, std::string_view cell, Row& row) {
  std::optional<bool> flag = MeansNoValue(cell) ? false : ParseFlagCell(cell);
  saw_no_ |= flag == false;
  if (IsUncertainCell(cell)) {
    saw_minus_ = true;
    saw_no_ |= cell == "?";
    flag = options_.uncertain == "present";
    row.uncertain |= options_.uncertain == "reject";
  }
  if (saw_no_ && saw_minus_ && options_.uncertain.empty()) {
    throw lines_
        ->Problem(row.line,
                  "the classes' columns mark some findings as uncertain, with -1 or ?; "
                  "say what that means with --uncertain")
        .With({Giving("uncertain", "absent"), Giving("uncertain", "present"),
               Giving("uncertain", "reject")});
  }
  row.negative |= flag == false && !MeansNoValue(cell);
  if (flag == true) AddLabels(name, row);
  return flag.has_value();
}

void RowReader::ReadQualifiers(const Columns& columns, const Cells& header,
                               const std::function<std::string(std::size_t)>& cell,
                               Row& row) const {
  using dataset::Split;
  for (const std::size_t column : columns.split_flags) {
    const std::string text = cell(column);
    if (MeansNoValue(text)) continue;
    const std::optional<bool> flag = ParseFlagCell(text);
    if (!flag) SetSplit(text, row);
    if (flag == true) row.split = SplitOfFlagColumn(header[column]);
    if (flag == false && !row.split) {
      row.split = SplitOfFlagColumn(header[column]) == Split::kTrain ? Split::kTest : Split::kTrain;
    }
  }
  const std::string text = columns.confidence ? cell(*columns.confidence) : "";
  if (MeansNoValue(text)) return;
  std::optional<double> confidence = ParseNumberCell(text);
  if (!confidence) confidence = ParseFlagCell(text);
  if (!confidence) {
    throw lines_->Problem(row.line, fmt::format("'{}' is no confidence; write a number, or pass "
                                                "--confidence-column none",
                                                text));
  }
  if (*confidence > 0 && *confidence >= options_.min_confidence) return;
  row.negative = true;
  row.labels.clear();
}

void RowReader::NoteLeftOut(const Columns& columns, const Cells& header) {
  constexpr std::size_t kMostNoted = 1000;
  for (const std::size_t column : columns.left_out) {
    if (left_out_.size() < kMostNoted) left_out_.insert(header[column]);
  }
}

}  // namespace shardline::source
