#include "shardline/source/labels/parsing/rows.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "shardline/base/hash.h"
#include "shardline/base/json/json.h"
#include "shardline/base/text/text.h"
#include "shardline/source/labels/parsing/cells.h"
#include "shardline/source/labels/parsing/columns.h"
#include "shardline/source/labels/parsing/literal.h"
#include "shardline/source/text/names.h"

namespace shardline::source {
namespace {

constexpr std::size_t kMostNoted = 1000;  // Columns, as each JSON row may bring its own.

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

std::size_t NumbersAmong(const Cells& labels) {
  return std::ranges::count_if(labels, IsNumberCell);
}

// Such as [0, 1, 0].
bool IsListOfFlags(const Row& row) {
  const auto is_flag = [](const std::string& label) {
    return ParseFlagCell(WithoutZeroFraction(label)).has_value();
  };
  return row.label_list && row.labels.size() > 1 && std::ranges::all_of(row.labels, is_flag);
}

// The names in "big dog 1 2 3 4 cat 5 6 7 8". Nothing unless four numbers or more follow each.
Cells NamesBeforeBoxes(std::string_view text) {
  const auto is_gap = [](char c) {
    return std::string_view(" ,[]()").find(c) != std::string_view::npos;
  };
  if (std::ranges::count_if(text, is_gap) < 4) return {};
  std::string spaced(text);
  std::ranges::replace_if(spaced, is_gap, ' ');
  Cells words;
  if (!SplitCells(spaced, kBlanks, words)) return {};
  Cells names;
  for (auto name = words.begin(); name != words.end();) {
    const auto box = std::find_if(name, words.end(), IsNumberCell);
    const auto next = std::find_if_not(box, words.end(), IsNumberCell);
    if (box == name || next - box < 4) return {};
    names.push_back(fmt::format("{}", fmt::join(name, box, " ")));
    name = next;
  }
  return names;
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
  return Open(storage, file, {.encoding = encoding, .multi_label = true, .relabel = file.path});
}

RowReader::RowReader(std::unique_ptr<LineReader> lines, Options options)
    : lines_(std::move(lines)), options_(std::move(options)) {
  for (const std::string_view label : SplitText(options_.unlabelled, ',')) {
    if (!label.empty()) unlabelled_.insert(WithoutZeroFraction(ComposeAccents(TrimBlank(label))));
  }
  if (holds_corrections()) numbers_ = Numbers::kClasses;
}

bool RowReader::Next(Row& row) {
  if (!ahead_.empty()) {
    row = std::move(ahead_.front());
    ahead_.pop_front();
  } else if (!ReadFilled(row)) {
    return false;
  }
  if (numbers_ == Numbers::kUnseen) ChooseNumbers(row);
  ReadNumbers(row);
  row.negative = row.labels.empty() && !row.set_aside && (row.negative || row.label_list);
  SortDistinct(row.labels);
  if (!row.group.empty()) row.group = MeansNoValue(row.group) ? "" : ComposeAccents(row.group);
  return true;
}

bool RowReader::ReadFilled(Row& row) {
  do {
    row.path.clear();
    row.labels.clear();
    row.label_list = false;
    row.split.reset();
    row.group.clear();
    row.negative = row.uncertain = row.set_aside = row.in_fours = false;
    row.columns.clear();
    row.stored.reset();
    if (!Read(row)) return false;
  } while (row.path.empty() && row.labels.empty());
  if (!row.path.empty()) return true;
  throw lines_->Problem(row.line, "there is a label but no image; fill it in or delete the row");
}

// One row cannot tell, so the first with a number is judged together with those that follow.
void RowReader::ChooseNumbers(const Row& first) {
  constexpr std::size_t kRowsAhead = 200;
  const auto has_boxes = [](const Row& row) {
    const std::size_t numbers = NumbersAmong(row.labels);
    const std::size_t names = row.labels.size() - numbers;
    return numbers == 0 || (names > 0 && numbers >= 4 * names);
  };
  const auto has_flags = [&](const Row& row) {
    return row.labels.empty() || (IsListOfFlags(row) && row.labels.size() == first.labels.size());
  };
  if (NumbersAmong(first.labels) == 0 && !IsListOfFlags(first)) return;
  numbers_ = Numbers::kClasses;
  if (!has_boxes(first) && !has_flags(first)) return;
  for (Row row; ahead_.size() < kRowsAhead && ReadFilled(row);) ahead_.push_back(row);
  if (has_flags(first)) {
    // [0, 1] alone may as well be the two classes.
    const auto differs = [&](const Row& row) {
      return !row.labels.empty() && row.labels != first.labels;
    };
    if (!std::ranges::all_of(ahead_, has_flags)) return;
    if (first.labels.size() > 2 || std::ranges::any_of(ahead_, differs)) numbers_ = Numbers::kFlags;
    flag_count_ = first.labels.size();
  } else if (std::ranges::all_of(ahead_, has_boxes)) {
    numbers_ = Numbers::kCoordinates;
  }
}

void RowReader::ReadNumbers(Row& row) const {
  const std::size_t count = row.labels.size();
  if (numbers_ == Numbers::kCoordinates) {
    const std::size_t dropped = std::erase_if(row.labels, IsNumberCell);
    if (dropped == 0 || (!row.labels.empty() && dropped >= 4)) return;
    throw lines_->Problem(row.line,
                          "the numbers in the rows above are boxes, but here a box or its class "
                          "is incomplete; give a class's name and four numbers");
  }
  if (numbers_ != Numbers::kFlags || count == 0) {
    row.in_fours =
        count >= 4 && (count % 4 == 0 || count % 5 == 0) && NumbersAmong(row.labels) == count;
    return;
  }
  if (count != flag_count_ || !IsListOfFlags(row)) {
    throw lines_->Problem(row.line,
                          fmt::format("the rows above have a 0 or 1 for each of {} classes, but "
                                      "this one does not; write all the labels in one way",
                                      flag_count_));
  }
  const Cells flags = std::exchange(row.labels, {});
  for (std::size_t i = 0; i < count; ++i) {
    if (*ParseFlagCell(WithoutZeroFraction(flags[i]))) row.labels.push_back(std::to_string(i));
  }
  row.label_list = false;
  row.negative = true;
}

void RowReader::AddLabels(std::string_view cell, Row& row) {
  const std::optional<Json> value = ParseLiteral(cell);
  if (!value && StartsLikeLiteral(cell) && !options_.as_read) {
    throw lines_->Problem(row.line,
                          fmt::format("the label '{}' is a list that is cut short or malformed; "
                                      "write it whole, in quotes if it holds the delimiter",
                                      cell.substr(0, 80)));
  }
  if (!value) return AddNames(cell, row);
  AddLabelsIn(*value, row);
  // A name in brackets, such as [UNK], does not make the file multi-label.
  const bool is_bare = cell.find_first_of("'\",(0123456789") > cell.size();
  if (is_bare && row.labels.size() == 1) row.label_list = false;
}

void RowReader::AddLabelsIn(const Json& value, Row& row) {
  if (value.is_object()) return AddLabelsInObject(value, row);
  if (!value.is_array()) return AddNames(TextOf(value), row);
  for (const Json& item : value) AddLabelsIn(item, row);
  // [None] says nothing, where [] says that there is nothing.
  const auto is_null = [](const Json& item) { return item.is_null(); };
  row.label_list |= value.empty() || !std::ranges::all_of(value, is_null);
}

// As Vertex AI, Label Studio, CVAT and VIA write a choice or a region.
void RowReader::AddLabelsInObject(const Json& object, Row& row) {
  const auto add = [&](const Json& value) {
    // Label Studio puts even a single choice in a list.
    const bool was_list = row.label_list;
    AddLabelsIn(value, row);
    row.label_list = was_list;
    row.negative |= value.is_array() && value.empty();
  };
  for (const std::string_view keys :
       {" displayname choices label labels rectanglelabels polygonlabels ellipselabels brushlabels"
        " keypointlabels class classname category categoryname ",
        " name tag tags value result ", " classid categoryid labelid "}) {
    for (const auto& [key, value] : object.items()) {
      if (IsOneOf(keys, key)) return add(value);
    }
  }
  for (const auto& [key, value] : object.items()) {
    if (value.is_primitive() && AddFlag(key, TextOf(value), row)) continue;
    if (object.size() == 1 && !(value.is_primitive() && IsNumberCell(TextOf(value)))) {
      return add(value);
    }
    throw lines_->Problem(row.line,
                          fmt::format("the label is an object with keys such as '{}', and none of "
                                      "them holds a class; name another column with --label-column",
                                      key));
  }
}

std::string RowReader::TextOf(const Json& value) const {
  if (!value.is_string()) return value.is_null() ? "" : value.dump();
  const auto& whole = value.get_ref<const std::string&>();
  if (holds_corrections()) return UnescapeBytes(whole);
  const std::string_view text = TrimBlank(whole);
  return HoldsPythonRows(lines_->path()) ? UnescapeBytes(text) : std::string(text);
}

void RowReader::AddNames(std::string_view text, Row& row) const {
  const std::string& separator = options_.label_separator;
  for (std::size_t end = 0; !separator.empty() && (end = text.find(separator)) < text.size();) {
    AddName(text.substr(0, end), row);
    text.remove_prefix(end + separator.size());
  }
  const Cells names = NamesBeforeBoxes(text);
  for (const std::string& name : names) AddName(name, row);
  if (names.empty()) AddName(text, row);
}

void RowReader::AddName(std::string_view name, Row& row) const {
  // A correction may name any class that a folder gave.
  if (!holds_corrections()) name = TrimBlank(name);
  if (MeansNoValue(name) || name == "nan") return;
  std::string label = ComposeAccents(name);
  if (!unlabelled_.empty() && unlabelled_.contains(WithoutZeroFraction(label))) {
    row.set_aside = true;
  } else {
    row.labels.push_back(std::move(label));
  }
}

void RowReader::SetSplit(std::string_view cell, Row& row) const {
  row.split = SplitCalled(cell);
  if (row.split || MeansNoValue(cell) || cell == "nan" || IsSplitCell(cell)) return;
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
  if (flag == true) AddNames(name, row);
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

void RowReader::NoteColumns(const Columns& columns, const Cells& header) {
  if (columns.labels.size() == 1 && !header.empty()) label_heading_ = header[columns.labels[0]];
  for (const std::size_t column : columns.left_out) {
    if (left_out_.size() < kMostNoted) left_out_.insert(header[column]);
  }
}

void RowReader::NoteSubject(const std::string& heading, std::string_view cell, const Row& row) {
  constexpr std::size_t kMostValues = 100'000;
  if (cell.empty() || MeansNoValue(cell)) return;
  auto& [first_paths, repeats] = subjects_[heading];
  if (const auto first = first_paths.find(Hash(cell)); first != first_paths.end()) {
    repeats += first->second == Hash(row.path) ? 0 : 1;
  } else if (first_paths.size() < kMostValues) {
    first_paths.emplace(Hash(cell), Hash(row.path));
  }
}

dataset::Tally RowReader::RepeatedSubjects() const {
  dataset::Tally repeated;
  for (const auto& [heading, seen] : subjects_) {
    if (seen.repeats > 0 && seen.first_paths.size() > 1) repeated[heading] = seen.repeats;
  }
  return repeated;
}

void RowReader::NoteSpareCell(const std::string& heading, std::string_view cell) {
  constexpr std::size_t kLongestSplit = 10;
  if (cell.size() < 3 || cell.size() > kLongestSplit || unread_splits_.size() >= kMostNoted) return;
  if (const auto split = SplitCalled(cell)) unread_splits_[heading].insert(*split);
}

}  // namespace shardline::source
