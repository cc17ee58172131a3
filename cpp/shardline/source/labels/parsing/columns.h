#pragma once

// Which column, or JSON key, holds what.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "shardline/dataset/format/split.h"
#include "shardline/source/labels/parsing/cells.h"
#include "shardline/source/options.h"
#include "shardline/source/text/lines.h"
#include "shardline/source/text/names.h"

namespace shardline::source {

enum class Role : std::uint8_t { kPath, kLabel, kSplit };

// How usual a column's name is for the role: 0 for the most, nothing if not at all.
std::optional<int> RankAs(Role role, std::string_view name);

// A split's name, or Vertex AI's word for none.
bool IsSplitCell(std::string_view cell);

// With a decimal point or a decimal comma.
std::optional<double> ParseNumberCell(std::string_view cell);
bool IsNumberCell(std::string_view cell);

// "7" for 7.0, 7. or 7.000e+00, as a column of floats spells it. Other text is unchanged.
std::string WithoutZeroFraction(std::string_view cell);

// What spreadsheets, pandas and databases write for no value.
bool MeansNoValue(std::string_view cell);

// The value of a cell in a column for one class.
std::optional<bool> ParseFlagCell(std::string_view cell);

// Whether such a cell holds -1 or ?, which is a no beside 1 and a doubt beside 1 and 0.
bool IsUncertainCell(std::string_view cell);

// The split that a column of true and false picks out, by a name such as is_valid.
std::optional<dataset::Split> SplitOfFlagColumn(std::string_view name);

// The start of a table, from which its columns are told.
struct TableSample {
  std::uint64_t line = 1;  // Of the header, or else of the first row.
  Cells header = {};       // Empty if there is none.
  std::vector<Cells> rows = {};
};

struct Columns {
  std::size_t path = 0;
  std::vector<std::size_t> labels = {};  // Several are one for each class, holding 0 or 1.
  std::optional<std::size_t> split = {};
  std::optional<std::size_t> group = {};
  std::vector<std::size_t> split_flags = {};  // In place of `split`.
  std::optional<std::size_t> confidence = {};
  std::vector<std::size_t> kept = {};
  std::vector<std::size_t> left_out = {};
  std::vector<std::size_t> spare = {};     // Not read, and may name the splits, as no other does.
  std::vector<std::size_t> subjects = {};  // Not read, and named like the id of a patient or video.
};

// Ways to label a list that has only paths.
Suggestions LayoutsForLists();

// By the flags, else by the names, else by what the rows hold. Throws if that leaves a doubt.
// `may_lack_labels` is for JSON, where a row leaves out the keys it has no value for.
Columns FindColumns(const TableSample& sample, const Options& options, const LineReader& lines,
                    bool may_lack_labels = false);

}  // namespace shardline::source
