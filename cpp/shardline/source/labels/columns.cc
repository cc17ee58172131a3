#include "shardline/source/labels/columns.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <functional>
#include <numeric>

#include "shardline/base/text.h"
#include "shardline/source/names.h"

namespace shardline::source {
namespace {

// For each role, the usual names in ranks.
constexpr std::array<std::array<std::string_view, 3>, 3> kUsualNames = {{
    {" path filepath imagepath imgpath relativepath filename imagefilename imagename imgname fname"
     " file imagefile image img uri imageuri gcsuri imagegcsuri ",
     " imageid imgid fileid idcode photo picture filenames filepaths paths images files ",
     " id name url imageurl "},
    {" label labels class classes classname labelname category categories"
     " classificationannotation classificationannotations ",
     " target targets tag tags species breed diagnosis dx predictionstring ",
     " classid classindex labelid categoryid y "},
    {" split mluse dataitemresourcelabels ",
     " set subset dataset datasplit partition phase stage usage ", ""},
}};

using Indexes = std::vector<std::size_t>;

class ColumnFinder {
 public:
  ColumnFinder(const TableSample& sample, const LineReader& lines)
      : sample_(sample), lines_(lines), width_(sample.header.size()) {
    for (const Cells& row : sample.rows) {
      if (sample.header.empty()) width_ = std::max(width_, row.size());
    }
    taken_.resize(width_);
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

  Indexes Labels(bool may_lack_labels) {
    for (int rank = 0; rank < 3; ++rank) {
      const Indexes found = Named(Role::kLabel, rank);
      if (!found.empty()) return {Only(found, "the labels", "--label-column")};
    }
    if (may_lack_labels) return {};
    Indexes rest = Free([&](std::size_t i) { return MayHoldLabels(i); });
    const auto holds_flags = [&](std::size_t i) {
      return Every(i, [](std::string_view cell) { return ParseFlagCell(cell).has_value(); });
    };
    if (rest.size() > 1 && !sample_.header.empty() && std::ranges::all_of(rest, holds_flags)) {
      return rest;
    }
    return {Only(rest, "the labels", "--label-column")};
  }

 private:
  using CellTest = bool (*)(std::string_view);

  std::string_view Name(std::size_t column) const {
    return sample_.header.empty() ? std::string_view() : sample_.header[column];
  }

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

  // Not the index that pandas adds, another id, or a caption.
  bool MayHoldLabels(std::size_t column) const {
    if (sample_.header.empty()) return Any(column, [](std::string_view) { return true; });
    const std::string name = PlainName(Name(column));
    return !name.empty() && !RankAs(Role::kPath, name) && name != "unnamed0" && name != "index" &&
           name != "text" && name != "caption" && name != "prompt";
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
    throw lines_.Problem(
        sample_.line,
        fmt::format("{} of the {} {} hold {}; name one with {}", found.empty() ? "none" : "any",
                    Listed(found.empty() ? All() : found), found.empty() ? "seems to" : "could",
                    what, flag));
  }

  std::size_t Take(std::size_t column) {
    taken_[column] = true;
    return column;
  }

  const TableSample& sample_;
  const LineReader& lines_;
  std::size_t width_;
  std::vector<bool> taken_;
};

}  // namespace

std::string PlainName(std::string_view name) {
  std::string plain = AsciiLower(ComposeAccents(name));
  std::erase_if(plain, [](unsigned char c) { return c < 0x80 && std::isalnum(c) == 0; });
  return plain;
}

std::optional<int> RankAs(Role role, std::string_view name) {
  const std::string word = " " + PlainName(name) + " ";
  const auto& ranks = kUsualNames[static_cast<std::size_t>(role)];
  for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
    if (ranks[rank].find(word) != std::string_view::npos) return rank;
  }
  return std::nullopt;
}

bool IsSplitCell(std::string_view cell) {
  return SplitCalled(cell) || (cell.size() == 10 && AsciiLower(cell) == "unassigned");
}

std::optional<bool> ParseFlagCell(std::string_view cell) {
  const std::string word = AsciiLower(cell);
  if (word == "1" || word == "1.0" || word == "1,0" || word == "true") return true;
  if (word.empty() || word == "0" || word == "0.0" || word == "0,0" || word == "false")
    return false;
  return std::nullopt;
}

Columns FindColumns(const TableSample& sample, const Options& options, const LineReader& lines,
                    bool may_lack_labels) {
  ColumnFinder finder(sample, lines);
  Columns columns;
  // Flags come first, so that what they name is not taken for something else.
  if (!options.label_column.empty()) columns.labels = finder.GivenLabels(options.label_column);
  if (!options.split_column.empty() && options.split_column != "none") {
    columns.split = finder.Given("--split-column", options.split_column);
  }
  if (!options.group_by.empty()) columns.group = finder.Given("--group-by", options.group_by);
  columns.path = options.path_column.empty() ? finder.Path()
                                             : finder.Given("--path-column", options.path_column);
  if (!columns.split) columns.split = finder.Split(!columns.labels.empty());
  if (options.split_column == "none") columns.split.reset();
  if (columns.labels.empty()) columns.labels = finder.Labels(may_lack_labels);
  return columns;
}

}  // namespace shardline::source
