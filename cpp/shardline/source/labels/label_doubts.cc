#include "shardline/source/labels/label_doubts.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <map>
#include <optional>
#include <ranges>
#include <set>
#include <utility>

#include "shardline/base/error.h"
#include "shardline/base/text/text.h"
#include "shardline/dataset/describe.h"
#include "shardline/source/text/names.h"

namespace shardline::source {
namespace {

bool IsFraction(std::string_view label) {
  const std::optional<double> number = ParseNumberCell(label);
  return number && *number != std::floor(*number);
}

bool IsPunctuation(std::string_view label) { return PlainName(label).empty(); }

// Whether a heading such as "age_years" or "BoneAge" is that of a quantity.
bool NamesQuantity(std::string_view heading) {
  std::string words;
  for (const unsigned char c : heading) {
    const bool starts_word = std::isupper(c) != 0 && !words.empty() &&
                             std::islower(static_cast<unsigned char>(words.back())) != 0;
    if (starts_word || std::isalpha(c) == 0) words += ' ';
    if (std::isalpha(c) != 0) words += static_cast<char>(c);
  }
  const auto has = [&](std::string_view list) {
    return std::ranges::any_of(SplitText(words, ' '),
                               [&](std::string_view word) { return IsOneOf(list, word); });
  };
  return !has(" id class group bin label category ") &&
         has(" age boneage angle steering price cost weight mass height width length depth area"
             " volume distance speed temperature count score bmi calories duration percent ");
}

class LabelJudge {
 public:
  LabelJudge(const LabelSummary& summary, const std::vector<std::string>& meant,
             const Options& options)
      : summary_(summary), options_(options), meant_(meant.begin(), meant.end()) {
    for (const auto& [label, use] : summary.classes) {
      const std::optional<double> number = ParseNumberCell(label);
      if (!number) continue;
      numbers_[*number] += use.rows;
      ++number_labels_;
    }
  }

  void RefuseBoxes() const {
    if (summary_.rows_in_fours == 0 || summary_.rows_in_fours < summary_.labelled_rows) return;
    if (const auto label = FirstLabel(IsNumberCell)) {
      throw Stop(*label,
                 "every row has four numbers or more, which look like the coordinates of boxes. "
                 "Name the column of classes with --label-column");
    }
  }

  void RefuseMeasurements() const {
    const auto label = FirstLabel(IsNumberCell);
    if (!label || !AreMeasurements()) return;
    Suggestions ways;
    if (FirstLabel([](std::string_view each) { return each.find(',') < each.size(); })) {
      ways.push_back(Giving("label_separator", ","));
    }
    throw Stop(*label,
               fmt::format("the labels are {} different numbers from {} to {}, which look like "
                           "measurements. A classifier needs classes: sort them into a few ranges, "
                           "or name another column with --label-column",
                           FormatCount(numbers_.size()), numbers_.begin()->first,
                           numbers_.rbegin()->first),
               std::move(ways));
  }

  void RefuseMarks() const {
    std::vector<std::string> marks;
    for (const auto& [label, use] : summary_.classes) {
      if (!meant_.contains(label) && MayMeanUnlabelled(label)) marks.push_back(label);
    }
    if (marks.empty()) return;
    const std::string list =
        fmt::format("{}{}{}", options_.unlabelled, options_.unlabelled.empty() ? "" : ",",
                    fmt::join(marks, ","));
    throw Stop(marks[0],
               fmt::format("'{}' may be a class, or mean that the image has no label. Leave such "
                           "images out with --unlabelled, or keep the class with --as-read",
                           marks[0]),
               {Giving("unlabelled", list)});
  }

  void RefuseLists() const {
    if (!options_.label_separator.empty()) return;
    for (const char separator : {'|', ';', ',', ' '}) {
      const auto label = FirstLabel([&](std::string_view each) {
        if (each.find(separator) > each.size() || IsPunctuation(each) || IsNumberCell(each)) {
          return false;
        }
        const auto is_number = [](std::string_view part) {
          return part.empty() || ParseDouble(TrimSpace(part));
        };
        return separator == '|' || separator == ';' ||
               std::ranges::all_of(SplitText(each, separator), is_number);
      });
      if (!label) continue;
      throw Stop(*label,
                 fmt::format("'{}' may be one class or several. If it is several, name what "
                             "separates them with --label-separator",
                             *label),
                 {Giving("label_separator", std::string(1, separator))});
    }
  }

  // A spreadsheet drops the zeros from 007 in the file that it saves, and in no other.
  void RefuseOneNumberSpeltTwice() const {
    constexpr std::size_t kExactDigits = 15;
    std::map<double, std::string> spellings;
    for (const auto& [label, use] : summary_.classes) {
      std::optional<double> number = ParseNumberCell(label);
      if (IsOneOf(" true false ", label) && !numbers_.empty()) number = ParseFlagCell(label);
      if (!number || label.size() > kExactDigits || meant_.contains(label)) continue;
      const auto [other, is_new] = spellings.emplace(*number, label);
      if (WithoutZeroFraction(other->second) == WithoutZeroFraction(label)) continue;
      throw Stop(label,
                 fmt::format("'{}' and '{}' are one number, but would be two classes. Write it "
                             "the same way in every row",
                             label, other->second),
                 {Giving("label_separator", ",")});
    }
  }

 private:
  bool AreMeasurements() const {
    constexpr std::size_t kMostGrades = 12;
    const std::size_t count = numbers_.size();
    const std::size_t single = std::ranges::count(numbers_ | std::views::values, 1);
    if (FirstLabel(IsFraction)) {
      // An image has one grade, but several scores.
      return summary_.multi_label || count > kMostGrades || (count > 4 && single * 2 > count);
    }
    if (count <= kMostGrades) return false;
    // Class numbers start at 0 or 1, and ids lie far apart. Ages do neither, and thin out.
    const double lowest = numbers_.begin()->first;
    const bool is_dense = numbers_.rbegin()->first - lowest < 3.0 * count;
    const bool are_numbered = lowest >= -1 && lowest <= 1;
    return NamesQuantity(summary_.label_heading) ||
           (is_dense && !are_numbered && count > 2 * kMostGrades && single * 6 > count &&
            RankAs(Role::kLabel, summary_.label_heading) != 2);
  }

  bool IsSentinel(double number) const {
    if (number == 99 || number == 255 || number == 999 || number == 9999) {
      // Far above classes that are numbered in turn.
      const double others = numbers_.size() - 1.0;
      return others > 1 && others * 2 < number && numbers_.upper_bound(others)->first == number;
    }
    if (number != -1 && number != -99 && number != -100 && number != -999 && number != -9999) {
      return false;
    }
    // Not where the classes are -1 and 1, or run further below zero.
    const bool is_sign = number == -1 && numbers_.size() == 2 && numbers_.contains(1) &&
                         summary_.classes.size() == number_labels_;
    const auto is_also_below_zero = [&](double other) {
      return other > -99 && other < 0 && other != number;
    };
    return !is_sign && std::ranges::none_of(numbers_ | std::views::keys, is_also_below_zero);
  }

  bool MayMeanUnlabelled(const std::string& label) const {
    if (const std::optional<double> number = ParseNumberCell(label)) return IsSentinel(*number);
    const auto is_filler = [](std::string_view each) {
      return each.find_first_not_of("?-._") == std::string_view::npos;
    };
    if (is_filler(label)) {
      // Among other signs, as in character recognition, it is one more.
      return std::ranges::none_of(summary_.classes | std::views::keys, [&](const auto& each) {
        return IsPunctuation(each) && !is_filler(each);
      });
    }
    const bool is_formula_error =
        label.starts_with('#') && IsOneOf(" value ref name div0 null num ", label);
    const bool among_numbers = number_labels_ > 1 && number_labels_ * 2 >= summary_.classes.size();
    return is_formula_error || label == "None" || label == "NA" || label == "NaT" ||
           AsciiLower(label) == "n/a" ||
           IsOneOf(
               " unlabeled unlabelled nolabel nolabels notlabeled notlabelled unannotated"
               " unassigned unclassified uncategorized unsorted null undefined tbd todo ",
               label) ||
           (among_numbers && IsOneOf(" none unknown missing na nan inf infinity ", label));
  }

  std::optional<std::string> FirstLabel(const std::function<bool(std::string_view)>& test) const {
    for (const auto& [label, use] : summary_.classes) {
      if (!meant_.contains(label) && test(label)) return label;
    }
    return std::nullopt;
  }

  Error Stop(const std::string& label, std::string_view cause, Suggestions ways = {}) const {
    std::vector<std::string> names;
    for (const auto& [name, use] : summary_.classes) names.push_back(WithoutZeroFraction(name));
    SortDistinct(names);
    ways.push_back(Giving("as_read", "true",
                          "as it is read now, with the classes " + dataset::ListNames(names, 6)));
    return Error(ErrorKind::kData, "{}: {}", summary_.classes.at(label).place, Printable(cause))
        .With(std::move(ways));
  }

  const LabelSummary& summary_;
  const Options& options_;
  const std::set<std::string> meant_;
  std::map<double, std::uint64_t> numbers_;  // With the rows that have each.
  std::size_t number_labels_ = 0;
};

}  // namespace

bool HoldsWholeFloats(const LabelUses& classes,
                      const std::function<std::vector<std::string>()>& known) {
  const auto is_whole_float = [](const std::string& label) {
    return WithoutZeroFraction(label) != label;
  };
  const auto labels = classes | std::views::keys;
  std::set<std::string> whole;
  for (const std::string& label : labels) {
    if (!whole.insert(WithoutZeroFraction(label)).second) return true;
  }
  return std::ranges::any_of(labels, is_whole_float) && std::ranges::none_of(labels, IsFraction) &&
         std::ranges::none_of(known(), is_whole_float);
}

void RefuseDoubtfulLabels(const LabelSummary& summary, const std::vector<std::string>& meant,
                          const Options& options) {
  std::vector<std::string> spellings = meant;
  for (const auto& [label, use] : summary.classes) {
    const std::string whole = WithoutZeroFraction(label);
    if (whole != label && std::ranges::count(meant, whole) > 0) spellings.push_back(label);
  }
  const LabelJudge judge(summary, spellings, options);
  judge.RefuseBoxes();
  judge.RefuseMeasurements();
  judge.RefuseMarks();
  judge.RefuseLists();
  judge.RefuseOneNumberSpeltTwice();
}

void RefuseUnreadSplits(const LabelSummary& summary) {
  for (const auto& [heading, splits] : summary.unread_splits) {
    if (splits.size() < 2) continue;
    throw Error(ErrorKind::kData,
                "the labels' column '{}' names splits, but is not read, so its test images could "
                "go to train. Follow it with --split-column, or pass --split-column none",
                Printable(heading))
        .With({Giving("split_column", heading, "the splits that the column names"),
               Giving("split_column", "none", "the images are split anew")});
  }
}

}  // namespace shardline::source
