#include "shardline/source/labels/parsing/columns.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <iterator>
#include <numeric>
#include <utility>

#include "shardline/base/text/text.h"
#include "shardline/options/option_list.h"
#include "shardline/source/text/names.h"
#include "shardline/source/text/pattern.h"

namespace shardline::source {
namespace {

using Indexes = std::vector<std::size_t>;

// Whether a heading such as patientid is for someone or something that has several images.
bool NamesSubject(std::string_view name) {
  constexpr std::string_view kAlone =
      " patient participant subject video clip lesion specimen sku ";
  constexpr std::string_view kWithId =
      " person individual identity animal plant case study studyinstance series seriesinstance exam"
      " slide wsi sequence seq track session scene product item listing writer group ";
  for (const std::string_view end : {"id", "uid", "no", "num", "number", "name", "code"}) {
    if (!name.ends_with(end)) continue;
    const std::string_view stem = name.substr(0, name.size() - end.size());
    if (IsOneOf(kAlone, stem) || (end != "name" && IsOneOf(kWithId, stem))) return true;
  }
  return IsOneOf(kAlone, name);
}

class ColumnFinder {
 public:
  ColumnFinder(const TableSample& sample, const LineReader& lines)
      : sample_(sample), lines_(lines), width_(sample.header.size()) {
    for (const Cells& row : sample.rows) {
      if (sample.header.empty()) width_ = std::max(width_, row.size());
    }
    taken_.resize(width_);
    boxes_ = Boxes();
  }

  // The column that a flag names.
  std::size_t Given(std::string_view flag, std::string_view name) {
    const std::optional<std::size_t> column = Called(name);
    if (column) return Take(*column);
    throw Error(
        ErrorKind::kUsage, "{} ({})",
        lines_.Problem(sample_.line, fmt::format("there is no column '{}' for {}", name, flag))
            .what(),
        Printable(Listed(All())));
  }

  bool Has(std::string_view name) const { return Called(name).has_value(); }

  Indexes GivenLabels(std::string_view names) {
    if (Called(names)) return {Given("--label-column", names)};
    Indexes columns;
    for (const std::string_view name : SplitText(names, ',')) {
      columns.push_back(Given("--label-column", name));
    }
    return columns;
  }

  std::size_t Path() {
    Indexes found = Named(Role::kPath, 0);
    if (found.empty()) found = Free([&](std::size_t i) { return Any(i, HasImageExtension); });
    if (found.empty()) found = Named(Role::kPath, 1);
    if (found.empty()) found = Named(Role::kPath, 2);
    return Only(found, "the images' paths", "--path-column");
  }

  std::optional<std::size_t> Split(bool labels_known) {
    Indexes found = Named(Role::kSplit, 0);
    // A class may be called train, so going by the values needs another column for the labels.
    if (found.empty() && (labels_known || Free().size() > 1)) {
      found = Free([&](std::size_t i) {
        const bool usual = RankAs(Role::kSplit, Name(i)) || sample_.header.empty();
        return usual && Every(i, IsSplitCell);
      });
    }
    if (found.empty()) return std::nullopt;
    return Only(found, "the split", "--split-column");
  }

  // Such as is_valid. Where it is always true, it says that the images are sound.
  Indexes SplitFlags() {
    const auto is_false = [](std::string_view cell) { return ParseFlagCell(cell) == false; };
    const Indexes found = Free([&](std::size_t i) {
      return PlainName(Name(i)).starts_with("is") && SplitOfFlagColumn(Name(i)) && HoldsFlags(i) &&
             (sample_.rows.size() == 1 || Any(i, is_false));
    });
    for (const std::size_t column : found) Take(column);
    return found;
  }

  std::optional<std::size_t> Confidence() {
    const Indexes found = Free([&](std::size_t i) {
      const std::string name = PlainName(Name(i));
      return (name == "confidence" || name == "conf") && Any(i, IsNumberCell);
    });
    return found.size() == 1 ? std::optional(Take(found[0])) : std::nullopt;
  }

  bool HoldsFlags(std::size_t column) const {
    return Every(column, [](std::string_view cell) {
      return ParseFlagCell(cell).has_value() || IsUncertainCell(cell);
    });
  }

  // Divides the columns that have no part in the reading.
  void Keep(const std::string& names, bool may_be_absent, Columns& columns) {
    columns.left_out = Free([&](std::size_t i) { return !PlainName(Name(i)).empty(); });
    columns.spare = columns.left_out;
    if (Called(names)) {
      columns.kept = {*Called(names)};
    } else if (names == "all") {
      columns.kept = columns.left_out;
      if (columns.group) columns.kept.push_back(*columns.group);
    } else if (!names.empty() && names != "none") {
      for (const std::string_view name : SplitText(names, ',')) {
        if (!may_be_absent || Called(name)) columns.kept.push_back(Given("--keep-columns", name));
      }
    }
    std::erase_if(columns.left_out,
                  [&](std::size_t i) { return std::ranges::count(columns.kept, i); });
  }

  // Among the columns that are not otherwise read.
  void FindGroups(Columns& columns) const {
    for (const std::size_t column : columns.spare) {
      if (PlainName(Name(column)) == "group") columns.group = column;
      if (NamesSubject(PlainName(Name(column)))) columns.subjects.push_back(column);
    }
    if (columns.group) std::erase(columns.left_out, *columns.group);
  }

  Indexes Labels(bool may_lack_labels, std::size_t path) {
    for (int rank = 0; rank < 3; ++rank) {
      Indexes found = Named(Role::kLabel, rank);
      std::erase_if(found, [&](std::size_t i) { return IsBox(i); });
      if (!found.empty()) return {Only(found, "the labels", "--label-column")};
    }
    if (may_lack_labels) return {};
    Indexes rest = Free([&](std::size_t i) { return MayHoldLabels(i); });
    const auto holds_flags = [&](std::size_t i) { return HoldsFlags(i); };
    if (rest.size() > 1 && !sample_.header.empty() && std::ranges::all_of(rest, holds_flags)) {
      for (const std::size_t column : rest) Take(column);
      return rest;
    }
    if (!rest.empty() && rest[0] < path && CountsRows(rest[0])) {
      if (rest.size() == 1) throw RowNumbersAreNoClasses(rest[0]);
      rest.erase(rest.begin());
    }
    if (sample_.header.empty()) DropCoordinates(rest);
    return {Only(rest, "the labels", "--label-column")};
  }

  std::string_view Name(std::size_t column) const {
    return sample_.header.empty() ? std::string_view() : sample_.header[column];
  }

 private:
  using CellTest = bool (*)(std::string_view);

  std::optional<std::size_t> Called(std::string_view name) const {
    const auto exact = std::ranges::find(sample_.header, name);
    if (exact != sample_.header.end()) return exact - sample_.header.begin();
    const std::string plain = PlainName(name);
    for (std::size_t i = 0; i < width_ && !plain.empty(); ++i) {
      if (PlainName(Name(i)) == plain) return i;
    }
    const std::uint64_t number = ParseUnsigned(name).value_or(0);
    return number >= 1 && number <= width_ ? std::optional(number - 1) : std::nullopt;
  }

  // The columns whose headings say that they hold coordinates.
  Indexes Boxes() const {
    const auto has_digit = [](std::string_view cell) {
      return cell.find_first_of("0123456789") != std::string_view::npos;
    };
    const auto named = [&](std::string_view names) {
      return Free([&](std::size_t i) {
        return IsOneOf(names, Name(i)) && Every(i, has_digit) && !HoldsFlags(i) &&
               !Any(i, HasImageExtension);
      });
    };
    Indexes found = named(
        " x y w h x0 y0 x1 y1 x2 y2 xmin ymin xmax ymax xtl ytl xbr ybr cx cy xcenter ycenter left"
        " top right bottom width height bboxx bboxy bboxw bboxh bboxwidth bboxheight ");
    if (found.size() < 4) found = named(" x y ");
    if (found.size() < 2) found.clear();
    std::ranges::copy(named(" box boxes bbox bboxes boundingbox "), std::back_inserter(found));
    return found;
  }

  bool IsBox(std::size_t column) const { return std::ranges::count(boxes_, column) > 0; }

  // Without headings, four columns of numbers or more are a box, with its class on either side.
  void DropCoordinates(Indexes& columns) const {
    Indexes words = columns;
    if (std::erase_if(words, [&](std::size_t i) { return Every(i, IsNumberCell); }) < 4) return;
    if (words.empty() && columns.size() > 4) words = {columns.front(), columns.back()};
    columns = std::move(words);
  }

  // Not the index that pandas adds, another id, or a caption.
  bool MayHoldLabels(std::size_t column) const {
    if (sample_.header.empty()) return Any(column, [](std::string_view) { return true; });
    const std::string name = PlainName(Name(column));
    return !name.empty() && !RankAs(Role::kPath, name) && name != "unnamed0" && name != "index" &&
           name != "text" && name != "caption" && name != "prompt" && !IsBox(column);
  }

  bool CountsRows(std::size_t column) const {
    const std::vector<Cells>& rows = sample_.rows;
    const auto number = [&](std::size_t i) {
      return column < rows[i].size() ? ParseUnsigned(rows[i][column]) : std::nullopt;
    };
    if (!sample_.header.empty() || rows.size() < 4 || !number(0)) return false;
    for (std::size_t i = 1; i < rows.size(); ++i) {
      if (number(i) != *number(0) + i) return false;
    }
    return true;
  }

  Error RowNumbersAreNoClasses(std::size_t column) const {
    Suggestions ways = LayoutsForLists();
    ways.push_back(
        Giving("label_column", Key(column), "as it is read now, with a class for each row"));
    ways.back().options["as_read"] = "true";
    return lines_
        .Problem(
            sample_.line,
            fmt::format("column {} numbers the rows, and no other holds labels. If they lie "
                        "in other files, docs/data/recipes.md shows how to join the tables; if in "
                        "the paths, give --layout",
                        column + 1))
        .With(std::move(ways));
  }

  // As a flag would name it.
  std::string Key(std::size_t column) const {
    const bool is_clear =
        Called(Name(column)) == column && Name(column).find(',') == std::string::npos;
    return !Name(column).empty() && is_clear ? std::string(Name(column))
                                             : std::to_string(column + 1);
  }

  // Empty cells count neither way.
  bool Any(std::size_t column, const std::function<bool(std::string_view)>& test) const {
    return std::ranges::any_of(sample_.rows, [&](const Cells& row) {
      return column < row.size() && !row[column].empty() && test(row[column]);
    });
  }
  bool Every(std::size_t column, CellTest test) const {
    return Any(column, test) && !Any(column, std::not_fn(test));
  }

  Indexes Free(const std::function<bool(std::size_t)>& test = nullptr) const {
    Indexes columns = All();
    std::erase_if(columns, [&](std::size_t i) { return taken_[i] || (test && !test(i)); });
    return columns;
  }

  Indexes All() const {
    Indexes columns(width_);
    std::iota(columns.begin(), columns.end(), 0);
    return columns;
  }

  Indexes Named(Role role, int rank) const {
    return Free([&](std::size_t i) { return RankAs(role, Name(i)) == rank; });
  }

  std::string Listed(const Indexes& columns) const {
    constexpr std::size_t kMostShown = 12;
    std::vector<std::string> names;
    for (const std::size_t i : columns) {
      if (names.size() == kMostShown) break;
      names.push_back(Name(i).empty() ? std::to_string(i + 1) : fmt::format("'{}'", Name(i)));
    }
    return fmt::format("columns {}{}", fmt::join(names, ", "),
                       columns.size() > kMostShown ? ", ..." : "");
  }

  std::size_t Only(const Indexes& found, std::string_view what, std::string_view flag) {
    if (found.size() == 1) return Take(found[0]);
    const std::string key = options::KeyOf(flag);
    Suggestions ways;
    if (key == "path_column" && sample_.header.empty()) ways = LayoutsForLists();
    if (key == "label_column") ways = found.empty() ? LayoutsForLists() : AsClassColumns(found);
    const auto may_hold_it = [&](std::size_t i) {
      return !IsBox(i) && (key != "label_column" || !sample_.header.empty());
    };
    for (const std::size_t column : found.empty() ? Free(may_hold_it) : found) {
      ways.push_back(Giving(key, Key(column)));
    }
    // Without headings, all the cells after the path may be labels.
    if (key == "label_column" && sample_.header.empty() && !found.empty() && found[0] > 0) {
      ways.push_back(Giving("multi_label", "true"));
    }
    throw lines_
        .Problem(sample_.line,
                 fmt::format("{} of the {} {} hold {}; name one with {}",
                             found.empty() ? "none" : "any", Listed(found.empty() ? All() : found),
                             found.empty() ? "seems to" : "could", what, flag))
        .With(std::move(ways));
  }

  // Those of them that could each be a class, if there are several.
  Suggestions AsClassColumns(const Indexes& columns) const {
    std::vector<std::string> names;
    for (const std::size_t i : columns) {
      if (HoldsFlags(i)) names.push_back(Key(i));
    }
    if (names.size() < 2 || sample_.header.empty()) return {};
    return {Giving("label_column", fmt::format("{}", fmt::join(names, ",")))};
  }

  std::size_t Take(std::size_t column) {
    taken_[column] = true;
    return column;
  }

  const TableSample& sample_;
  const LineReader& lines_;
  std::size_t width_;
  std::vector<bool> taken_;
  Indexes boxes_;
};

}  // namespace

Suggestions LayoutsForLists() {
  Suggestions ways;
  for (const char* layout :
       {"{split}/{class}/**", "{class}/**", "**/{class}/*", "{class}.*.*", "**/{class}_*"}) {
    ways.push_back(Giving("layout", layout));
  }
  return ways;
}

Columns FindColumns(const TableSample& sample, const Options& options, const LineReader& lines,
                    bool may_lack_labels) {
  ColumnFinder finder(sample, lines);
  Columns columns;
  // Flags come first, so that what they name is not taken for something else.
  if (!options.label_column.empty()) columns.labels = finder.GivenLabels(options.label_column);
  // A file that is wholly for validation or test need not have that column.
  const bool has_one_split = lines.path() == options.validation || lines.path() == options.test;
  if (!options.split_column.empty() && options.split_column != "none" &&
      (!has_one_split || finder.Has(options.split_column))) {
    columns.split = finder.Given("--split-column", options.split_column);
  }
  if (NamesGroupColumn(options) && (!has_one_split || finder.Has(options.group_by))) {
    columns.group = finder.Given("--group-by", options.group_by);
  }
  if (!options.confidence_column.empty() && options.confidence_column != "none") {
    columns.confidence = finder.Given("--confidence-column", options.confidence_column);
  }
  columns.path = options.path_column.empty() ? finder.Path()
                                             : finder.Given("--path-column", options.path_column);
  if (!columns.split) columns.split = finder.Split(!columns.labels.empty());
  if (options.split_column == "none") columns.split.reset();
  if (columns.split && SplitOfFlagColumn(finder.Name(*columns.split)) &&
      finder.HoldsFlags(*columns.split)) {
    columns.split_flags = {*std::exchange(columns.split, {})};
  } else if (!columns.split) {
    columns.split_flags = finder.SplitFlags();
  }
  if (options.split_column == "none") columns.split_flags.clear();
  if (!columns.confidence) columns.confidence = finder.Confidence();
  if (options.confidence_column == "none") columns.confidence.reset();
  if (columns.labels.empty() && !NamesClasses(options.layout)) {
    columns.labels = finder.Labels(may_lack_labels, columns.path);
  }
  finder.Keep(options.keep_columns, may_lack_labels, columns);
  if (options.group_by.empty() && options.group_by_path.empty()) finder.FindGroups(columns);
  if (columns.split || !columns.split_flags.empty() || !options.split_column.empty()) {
    columns.spare.clear();
  }
  return columns;
}

}  // namespace shardline::source
