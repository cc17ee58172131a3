#include "shardline/source/labels/parsing/table_shape.h"

#include <algorithm>
#include <compare>
#include <deque>
#include <map>
#include <string>
#include <vector>

#include "shardline/base/text/text.h"
#include "shardline/source/text/names.h"
#include "shardline/source/text/pattern.h"

namespace shardline::source {
namespace {

bool NamesAnImage(const Cells& cells) { return std::ranges::any_of(cells, HasImageExtension); }

std::ptrdiff_t FilledCells(const Cells& cells) {
  return std::ssize(cells) - std::ranges::count(cells, "");
}

std::vector<char> DelimitersToTry(const std::deque<std::string>& head, const Options& options) {
  const std::string& given = options.delimiter;
  if (given == "tab" || given == "\\t") return {'\t'};
  if (given == "space" || given == " ") return {kPathThenLabel, kBlanks};
  if (given == "blanks") return {kBlanks};
  if (given.size() == 1) return {given[0]};
  if (!given.empty()) {
    throw Error(ErrorKind::kUsage,
                "--delimiter '{}' must be one ASCII character, tab, space or blanks",
                Printable(given));
  }
  // Excel's way of saying which.
  if (!head.empty() && head[0].size() == 5 && head[0].starts_with("sep=")) return {head[0][4]};
  // One that no line holds splits nothing, and cannot do better than the first.
  std::vector<char> delimiters = {'\t'};
  for (const char sign : {',', ';', '|'}) {
    const auto holds_it = [&](const std::string& line) { return line.find(sign) < line.size(); };
    if (std::ranges::any_of(head, holds_it)) delimiters.push_back(sign);
  }
  delimiters.insert(delimiters.end(), {kPathThenLabel, kBlanks});
  return delimiters;
}

// The evidence for a delimiter, weightiest first. Greater is better.
struct Evidence {
  bool is_plain_table;  // It splits most rows, and finds a header or images in them.
  int usual_names;      // In its header.
  std::ptrdiff_t image_rows;
  bool splits_most_rows;
  bool has_third_column;
  std::ptrdiff_t rows_split;

  auto operator<=>(const Evidence&) const = default;
};

// The first lines under one delimiter, and how well that suits them.
class Reading {
 public:
  Reading(const std::deque<std::string>& head, char delimiter, const Options& options)
      : delimiter_(delimiter), options_(options), rows_(head.size()) {
    for (std::size_t first = 0, last = 0; first < head.size(); first = ++last) {
      RowSplitter row(delimiter, rows_[first]);
      while (!row.Add(head[last]) && last + 1 < head.size()) ++last;
    }
    const auto is_data = [](const Cells& row) { return FilledCells(row) > 1 && NamesAnImage(row); };
    first_image_ = std::ranges::find_if(rows_, is_data) - rows_.begin();
    image_rows_ = std::ranges::count_if(rows_, is_data);
    for (std::size_t i = 0; i < first_image_; ++i) {
      const int usual = UsualNames(rows_[i]);
      if (usual > usual_names_) header_ = i;
      usual_names_ = std::max(usual_names_, usual);
    }
    if (delimiter == kBlanks && !header_) FindHeaderOfFlags();
  }

  Evidence Fit() const {
    const auto rows_split =
        std::ranges::count_if(rows_, [](const Cells& row) { return FilledCells(row) > 1; });
    // Any text splits at blanks, so that is no evidence for them.
    const bool splits_most =
        delimiter_ != kBlanks && delimiter_ != kPathThenLabel &&
        rows_split * 2 > std::ssize(rows_) - std::ranges::count(rows_, Cells());
    return {.is_plain_table = splits_most && (header_ || image_rows_ > 0),
            .usual_names = usual_names_,
            .image_rows = image_rows_,
            .splits_most_rows = splits_most,
            .has_third_column = HasSplitColumn() || HasGradeColumn(),
            .rows_split = rows_split};
  }

  char delimiter() const { return delimiter_; }

  TableSample Sample() const {
    TableSample sample;
    const std::optional<std::size_t> header = header_ ? header_ : UnusualHeader();
    std::size_t first = header ? *header + 1 : FirstRow();
    sample.line = header.value_or(first) + 1;
    if (header) sample.header = rows_[*header];
    for (; first < rows_.size(); ++first) {
      const Cells& row = rows_[first];
      if (!row.empty() && row != sample.header) sample.rows.push_back(row);
    }
    return sample;
  }

 private:
  // The classes' names above rows such as "1.jpg -1 1 1", often with none for the first column.
  void FindHeaderOfFlags() {
    if (image_rows_ == 0 || first_image_ == 0) return;
    const Cells& first = rows_[first_image_];
    Cells& above = rows_[first_image_ - 1];
    const auto is_flag = [](const std::string& cell) {
      return ParseFlagCell(cell) || IsUncertainCell(cell);
    };
    if (first.size() < 3 || !std::all_of(first.begin() + 1, first.end(), is_flag)) return;
    if (above.size() + 1 == first.size()) above.insert(above.begin(), "path");
    if (above.size() != first.size()) return;
    header_ = first_image_ - 1;
    usual_names_ = 1;
  }

  // How many of the roles have a column named as usual, or as a flag says.
  int UsualNames(const Cells& row) const {
    if (FilledCells(row) < 2) return 0;
    const auto has = [&](Role role, const std::string& given) {
      const bool by_name = !given.empty() && !ParseUnsigned(given);
      return std::ranges::any_of(row, [&](const std::string& cell) {
        return RankAs(role, cell) || (by_name && PlainName(cell) == PlainName(given));
      });
    };
    const bool path = has(Role::kPath, options_.path_column);
    const bool label = has(Role::kLabel, options_.label_column);
    // Alone, such a word may as well be in a title, or be a class: the rows must agree.
    if (path != label && !HeadsTheRows(row)) return 0;
    return (path ? 1 : 0) + (label ? 1 : 0) +
           (path && has(Role::kSplit, options_.split_column) ? 1 : 0);
  }

  // Whether `row` is the last one above the images, or the first if none is recognised.
  bool HeadsTheRows(const Cells& row) const {
    const auto is_wide = [](const Cells& cells) { return FilledCells(cells) > 1; };
    if (image_rows_ == 0) return &row == &*std::ranges::find_if(rows_, is_wide);
    return std::none_of(&row + 1, rows_.data() + first_image_, is_wide);
  }

  // A header in other words: just above the first image, with no cell that occurs below.
  std::optional<std::size_t> UnusualHeader() const {
    if (image_rows_ == 0 || FirstRow() == 0) return std::nullopt;
    std::size_t above = FirstRow() - 1;
    while (above > 0 && rows_[above].empty()) --above;
    const Cells& row = rows_[above];
    const bool titled = delimiter_ == kPathThenLabel || delimiter_ == kBlanks;
    if (titled || FilledCells(row) < 2 || row.size() < rows_[first_image_].size())
      return std::nullopt;
    return above;
  }

  // Of a table without a known header. Above it are titles, which share no cell with the rows.
  std::size_t FirstRow() const {
    const auto is_row = [&](const Cells& row) {
      if (image_rows_ == 0) return FilledCells(row) > 1;
      const auto shares_last_cell = [&](const Cells& other) {
        return other.size() > 1 && other.back() == row.back();
      };
      return NamesAnImage(row) || (row.size() > 1 && std::any_of(rows_.begin() + first_image_,
                                                                 rows_.end(), shares_last_cell));
    };
    return std::ranges::find_if(rows_, is_row) - rows_.begin();
  }

  // Tells "a.jpg cat train" from "a.jpg siamese cat".
  bool HasSplitColumn() const {
    const auto has_split = [](const Cells& row) {
      return row.empty() || (row.size() == 3 && (IsSplitCell(row[0]) || IsSplitCell(row[2])));
    };
    return delimiter_ == kBlanks &&
           std::all_of(rows_.begin() + (image_rows_ > 0 ? first_image_ : 0), rows_.end(),
                       has_split);
  }

  // Tells "a.jpg 0.5 mono" from "a.jpg 5 euros".
  bool HasGradeColumn() const {
    if (delimiter_ != kBlanks || image_rows_ == 0 || !options_.label_separator.empty() ||
        (options_.as_read && options_.label_column.empty())) {
      return false;
    }
    const std::size_t width = rows_[first_image_].size();
    return std::all_of(rows_.begin() + first_image_, rows_.end(), [&](const Cells& row) {
      return row.empty() || (width > 2 && row.size() == width && IsNumberCell(row[1]) &&
                             row[1].find('.') != std::string::npos);
    });
  }

  char delimiter_;
  const Options& options_;
  std::vector<Cells> rows_;  // One for each line.
  std::size_t first_image_ = 0;
  std::ptrdiff_t image_rows_ = 0;
  int usual_names_ = 0;
  std::optional<std::size_t> header_;
};

// Lists of labels differ in length. Where they never do, and one place always holds a number or a
// split, the rows are a table.
bool HasFixedColumns(const TableSample& sample) {
  std::vector<Cells> rows;
  for (const Cells& row : sample.rows) {
    const auto labels = row.begin() + (StartsWithSplit(row) ? 2 : 1);
    if (labels != row.end()) rows.emplace_back(labels, row.end());
  }
  const std::size_t width = rows.empty() ? 0 : rows[0].size();
  const auto has_width = [&](const Cells& row) { return row.size() == width; };
  if (width < 2 || !std::ranges::all_of(rows, has_width)) return false;
  for (std::size_t i = 0; i < width; ++i) {
    const auto is_no_name = [&](const Cells& row) {
      return IsNumberCell(row[i]) || (i > 0 && IsSplitCell(row[i]));
    };
    if (std::ranges::all_of(rows, is_no_name)) return true;
  }
  return false;
}

bool HasVertexRows(const TableSample& sample, const Options& options) {
  if (!sample.header.empty() || !options.path_column.empty() || !options.label_column.empty() ||
      NamesGroupColumn(options) || !options.confidence_column.empty() ||
      !options.keep_columns.empty() || (!options.multi_label && HasFixedColumns(sample)) ||
      (!options.split_column.empty() && options.split_column != "none")) {
    return false;
  }
  // One row with a split and a label shows that any other word before a path is a mistyped split.
  const bool has_splits = std::ranges::any_of(
      sample.rows, [](const Cells& row) { return row.size() > 2 && IsSplitCell(row[0]); });
  const auto path_in_place = [&](const Cells& row) {
    return !NamesAnImage(row) || HasImageExtension(row[0]) ||
           (HasImageExtension(row[1]) && (has_splits || IsSplitCell(row[0])));
  };
  const auto ends_in_split = [](const Cells& row) {
    return row.size() == 3 && !StartsWithSplit(row) && IsSplitCell(row[2]);
  };
  return std::ranges::all_of(sample.rows, path_in_place) &&
         !std::ranges::all_of(sample.rows, ends_in_split);
}

// A path on each line, which may hold spaces, perhaps under a heading.
std::optional<TableShape> AsListOfPaths(const std::deque<std::string>& head,
                                        const Options& options) {
  if (!NamesClasses(options.layout) || !options.delimiter.empty()) return std::nullopt;
  const auto is_path = [](const std::string& line) {
    const std::string_view text = TrimBlank(line);
    const std::size_t blank = text.find(' ');
    return IsRemark(text) || (text.find_first_of(",;|\t") == std::string_view::npos &&
                              (blank == std::string_view::npos ||
                               (HasImageExtension(text) && !ParseUnsigned(text.substr(0, blank)))));
  };
  if (head.empty() || !std::ranges::all_of(head, is_path)) return std::nullopt;
  return TableShape{.delimiter = '\t',
                    .first_line = RankAs(Role::kPath, head[0]) ? 2U : 1U,
                    .columns = Columns()};
}

}  // namespace

bool StartsWithSplit(const Cells& cells) {
  if (cells.size() < 2 || HasImageExtension(cells[0])) return false;
  return cells[0].empty() || IsSplitCell(cells[0]) || HasImageExtension(cells[1]);
}

TableShape FindTableShape(LineReader& lines, const Options& options) {
  if (const std::optional<TableShape> list = AsListOfPaths(lines.Head(), options)) return *list;
  std::map<Evidence, Reading> readings;  // Of equals, the first stays.
  for (const char delimiter : DelimitersToTry(lines.Head(), options)) {
    Reading reading(lines.Head(), delimiter, options);
    const Evidence fit = reading.Fit();
    readings.try_emplace(fit, std::move(reading));
  }
  const Reading& best = readings.rbegin()->second;
  const TableSample sample = best.Sample();
  if (sample.rows.empty() && sample.header.empty()) {
    if (lines.path() == options.relabel) return {};  // The advice below is for a source.
    throw lines
        .Problem(1,
                 "no row has both an image and a label; write rows such as "
                 "cats/1.jpg,cat, name what separates them with --delimiter, or say where the "
                 "class lies in each path with --layout")
        .With(LayoutsForLists());
  }
  TableShape shape{best.delimiter(), sample.line + (sample.header.empty() ? 0 : 1), sample.header};
  if (!HasVertexRows(sample, options)) shape.columns = FindColumns(sample, options, lines);
  return shape;
}

}  // namespace shardline::source
