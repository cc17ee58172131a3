#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "shardline/base/json/json.h"
#include "shardline/source/labels/parsing/rows.h"
#include "shardline/source/labels/parsing/table_shape.h"
#include "shardline/source/text/names.h"

namespace shardline::source {
namespace {

class TableRows final : public RowReader {
 public:
  TableRows(std::unique_ptr<LineReader> reader, const Options& options)
      : RowReader(std::move(reader), options), shape_(FindTableShape(lines(), options)) {
    while (lines().line() + 1 < shape_.first_line && lines().Next()) continue;
    if (shape_.columns) NoteColumns(*shape_.columns, shape_.header);
    boxes_ = shape_.columns && !shape_.header.empty() && !shape_.columns->labels.empty() &&
             PlainName(shape_.header[shape_.columns->labels[0]]) == "predictionstring";
  }

  std::string Description() const override {
    if (!shape_.columns) return "rows of [split,] image and labels";
    const Columns& columns = *shape_.columns;
    std::string text = "images in column " + Name(columns.path);
    if (columns.labels.size() == 1) text += ", labels in " + Name(columns.labels[0]);
    if (columns.labels.size() > 1) {
      text += fmt::format(", a column for each of {} classes", columns.labels.size());
    }
    if (columns.split) text += ", splits in " + Name(*columns.split);
    for (const std::size_t column : columns.split_flags) text += ", splits in " + Name(column);
    if (columns.confidence) text += ", confidence in " + Name(*columns.confidence);
    return text;
  }

  bool TakesAllCells() const override { return !shape_.columns; }

  Suggestions OtherReadings() const override {
    Suggestions ways;
    if (shape_.delimiter == kPathThenLabel) ways.push_back(Giving("delimiter", "blanks"));
    if (!shape_.columns) return ways;
    for (const char* key : {"confidence_column", "label_column", "path_column"}) {
      for (const std::size_t column : shape_.columns->left_out) {
        ways.push_back(Giving(key, shape_.header[column]));
      }
    }
    return ways;
  }

 private:
  bool Read(Row& row) override {
    if (!ReadCells(row.line)) return false;
    // Files joined end to end repeat their header.
    if (cells_.empty() || cells_ == shape_.header || IsRemarkRow()) return true;
    if (shape_.columns) {
      ReadColumns(*shape_.columns, row);
    } else {
      ReadVertexRow(row);
    }
    if (lines().line() > row.line) RefuseStrayQuote(row);
    return true;
  }

  // A file's name may hold a line break, but one that has swallowed a row holds a delimiter too.
  void RefuseStrayQuote(const Row& row) const {
    const auto broken = [](const std::string& text) { return text.find('\n') < text.size(); };
    const char delimiter = shape_.delimiter == kPathThenLabel ? kBlanks : shape_.delimiter;
    if ((broken(row.path) && row.path.find(delimiter) != std::string::npos) ||
        std::ranges::any_of(row.labels, broken)) {
      throw lines().Problem(row.line,
                            "a path or a label runs on to the next line; check its quotes");
    }
  }

  // An id may start with # too, but then it has a label in another cell.
  bool IsRemarkRow() const {
    const bool one_text = cells_.size() == 1 || cells_[0] == "#" || cells_[0].starts_with("# ");
    return one_text && IsRemark(cells_[0]) && !HasImageExtension(cells_[0]);
  }

  bool ReadCells(std::uint64_t& line) {
    std::optional<std::string_view> text = lines().Next();
    if (!text) return false;
    line = lines().line();
    RowSplitter row(shape_.delimiter, cells_);
    if (row.Add(*text)) return true;
    // A stray quote would otherwise swallow the rows down to the next one.
    constexpr int kMostLines = 1000;
    std::size_t size = text->size();
    while (lines().line() < line + kMostLines && (text = lines().Next())) {
      size += 1 + text->size();
      if (size > kLongestRow) throw lines().RowTooLong(line);
      if (row.Add(*text)) return true;
    }
    throw lines().Problem(line, "a quote is never closed; close it, or double it to mean a quote");
  }

  void ReadColumns(const Columns& columns, Row& row) {
    if (!shape_.header.empty() && cells_.size() > shape_.header.size()) {
      throw lines().Problem(row.line,
                            fmt::format("there are {} cells under {} headings; put quotes "
                                        "round a cell that holds the delimiter",
                                        cells_.size(), shape_.header.size()));
    }
    row.path = Cell(columns.path);
    if (columns.split) SetSplit(Cell(*columns.split), row);
    if (columns.group) row.group = Cell(*columns.group);
    if (columns.labels.size() > 1) {
      for (const std::size_t column : columns.labels) ReadFlag(column, row);
    } else if (boxes_) {
      ReadBoxes(Cell(columns.labels[0]), row);
    } else if (!columns.labels.empty()) {
      AddLabels(Cell(columns.labels[0]), row);
    }
    ReadQualifiers(
        columns, shape_.header, [&](std::size_t i) { return std::string(Cell(i)); }, row);
    for (const std::size_t column : columns.spare)
      NoteSpareCell(shape_.header[column], Cell(column));
    for (const std::size_t column : columns.subjects)
      NoteSubject(shape_.header[column], Cell(column), row);
    for (const std::size_t column : columns.kept) Keep(column, row);
    if (!row.columns.empty()) row.columns += '}';
  }

  // A number keeps its digits as they were typed, so that a column of mixed cells stays text.
  void Keep(std::size_t column, Row& row) const {
    const std::string_view cell = Cell(column);
    const std::string value = IsNumberCell(cell) && Json::accept(cell)
                                  ? std::string(cell)
                                  : CompactJson(cell.empty() ? Json() : Json(cell));
    const std::string name = shape_.header.empty() ? Name(column) : shape_.header[column];
    row.columns +=
        fmt::format("{}{}:{}", row.columns.empty() ? '{' : ',', CompactJson(name), value);
  }

  void ReadFlag(std::size_t column, Row& row) {
    if (shape_.header.empty() || !AddFlag(shape_.header[column], Cell(column), row)) {
      throw lines().Problem(row.line,
                            fmt::format("column {} holds '{}', but a column for one class "
                                        "has its name above and holds 0 or 1",
                                        Name(column), Cell(column)));
    }
  }

  // ImageNet on Kaggle: a class and four coordinates for each object.
  void ReadBoxes(std::string_view cell, Row& row) {
    Cells words;
    SplitCells(cell, kBlanks, words);
    for (std::size_t i = 0; i < words.size(); i += 5) AddLabels(words[i], row);
  }

  void ReadVertexRow(Row& row) {
    const std::size_t path = StartsWithSplit(cells_) ? 1 : 0;
    if (path == 1 && options().split_column != "none") SetSplit(cells_[0], row);
    row.path = cells_[path];
    for (std::size_t i = path + 1; i < cells_.size(); ++i) AddLabels(cells_[i], row);
    const auto several_numbers = [](const std::string& label) {
      return label.find(' ') != std::string::npos &&
             label.find_first_not_of("0123456789.- ") == std::string::npos;
    };
    if (shape_.delimiter == kPathThenLabel && std::ranges::any_of(row.labels, several_numbers)) {
      throw lines()
          .Problem(row.line,
                   "several numbers follow the image; if each is a label, pass "
                   "--label-separator ' ', or else add a header that names the columns")
          .With({Giving("label_separator", " "), Giving("delimiter", "blanks")});
    }
  }

  std::string_view Cell(std::size_t column) const {
    return column < cells_.size() ? std::string_view(cells_[column]) : "";
  }

  std::string Name(std::size_t column) const {
    return shape_.header.empty() ? std::to_string(column + 1) : "'" + shape_.header[column] + "'";
  }

  const TableShape shape_;
  bool boxes_ = false;
  Cells cells_;
};

}  // namespace

std::unique_ptr<RowReader> ReadTable(std::unique_ptr<LineReader> lines, const Options& options) {
  return std::make_unique<TableRows>(std::move(lines), options);
}

}  // namespace shardline::source
