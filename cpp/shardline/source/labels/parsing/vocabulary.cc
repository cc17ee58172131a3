// What headings and cells usually say.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "shardline/base/text/text.h"
#include "shardline/source/labels/parsing/columns.h"
#include "shardline/source/text/names.h"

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
     " classid classindex labelid categoryid y choice choices "},
    {" split mluse dataitemresourcelabels ",
     " set subset dataset datasplit partition phase stage usage ", ""},
}};

}  // namespace

std::optional<double> ParseNumberCell(std::string_view cell) {
  // Most labels are words, and this runs for each.
  if (cell.empty() || cell.front() > '9') return std::nullopt;
  std::string text(cell);
  std::ranges::replace(text, ',', '.');
  return ParseDouble(text);
}

bool IsNumberCell(std::string_view cell) { return ParseNumberCell(cell).has_value(); }

std::string WithoutZeroFraction(std::string_view cell) {
  const std::size_t point = cell.find('.');
  const std::optional<double> number = point < cell.size() ? ParseDouble(cell) : std::nullopt;
  if (!number || point == 0 || *number != std::floor(*number)) return std::string(cell);
  if (cell.find_first_not_of('0', point + 1) > cell.size()) {
    return cell.starts_with('-') && *number == 0 ? "0" : std::string(cell.substr(0, point));
  }
  constexpr double kLargestExact = 1e15;
  return std::abs(*number) < kLargestExact ? fmt::format("{:.0f}", *number) : std::string(cell);
}

bool MeansNoValue(std::string_view cell) {
  constexpr std::array<std::string_view, 6> kWords = {"#N/A", "N/A", "<NA>", "NaN", "NULL", "\\N"};
  return cell.empty() || std::ranges::find(kWords, cell) != kWords.end();
}

std::optional<int> RankAs(Role role, std::string_view name) {
  if (name.empty()) return std::nullopt;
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
  if (word == "1" || word == "1.0" || word == "1,0" || word == "true" || word == "yes") return true;
  if (word.empty() || word == "0" || word == "0.0" || word == "0,0" || word == "false" ||
      word == "no") {
    return false;
  }
  return std::nullopt;
}

bool IsUncertainCell(std::string_view cell) {
  return cell == "-1" || cell == "-1.0" || cell == "-1,0" || cell == "?";
}

std::optional<dataset::Split> SplitOfFlagColumn(std::string_view name) {
  std::string word = PlainName(name);
  if (word.starts_with("is")) word.erase(0, 2);
  for (const std::string_view end : {"image", "set"}) {
    if (word.ends_with(end)) word.resize(word.size() - end.size());
  }
  return SplitCalled(word);
}

}  // namespace shardline::source
