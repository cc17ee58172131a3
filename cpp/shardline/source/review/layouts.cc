#include "shardline/source/review/layouts.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <tuple>

#include "shardline/base/text/text.h"
#include "shardline/source/review/doubts.h"
#include "shardline/source/text/pattern.h"

namespace shardline::source {
namespace {

bool IsSplitToken(std::string_view token) { return SplitInToken(token).has_value(); }

// The names at one depth of the paths, and the ways to write them in a pattern.
class Level {
 public:
  Level(std::vector<std::string_view> names, bool is_file)
      : names_(std::move(names)), is_file_(is_file) {}

  std::string Plain() const {
    const bool is_same = std::ranges::count(names_, names_[0]) == std::ssize(names_);
    return is_same && !is_file_ && IsLiteral(names_[0]) ? std::string(names_[0]) : "*";
  }

  bool MentionsSplits() const { return !Template(std::nullopt, true).empty(); }

  std::vector<std::string> WithSplit() const {
    return {"{split}", Template(std::nullopt, true), "*{split}*"};
  }

  // With the class as one of the words, and perhaps the split as another.
  std::vector<std::string> WithClassWord(bool with_split) const {
    constexpr std::size_t kMostTokens = 15;
    std::vector<std::string> templates;
    for (std::size_t token = 0; token < kMostTokens; token += 2) {
      std::string text = Template(token, with_split);
      if (!text.empty()) templates.push_back(std::move(text));
    }
    return templates;
  }

 private:
  static bool IsLiteral(std::string_view text) {
    return text.find_first_of("*{}\\") == std::string_view::npos;
  }

  // Follows the name with the fewest words, as a field takes any more that others have.
  std::string Template(std::optional<std::size_t> class_at, bool with_split) const {
    std::vector<std::string_view> model;
    for (const std::string_view name : names_) {
      std::vector<std::string_view> tokens = Tokens(name);
      if (with_split && std::ranges::none_of(tokens, IsSplitToken)) continue;
      if (model.empty() || tokens.size() < model.size()) model = std::move(tokens);
    }
    const std::size_t words_end = model.size() - (is_file_ && model.size() > 1 ? 2 : 0);
    const std::size_t split_at =
        with_split ? std::ranges::find_if(model, IsSplitToken) - model.begin() : SIZE_MAX;
    if (model.empty() || class_at >= words_end || class_at == split_at) return {};
    std::string text;
    for (std::size_t i = 0; i < model.size(); ++i) {
      const auto has_it = [&](std::string_view name) {
        return name.find(model[i]) != std::string_view::npos;
      };
      if (i == class_at) {
        text += "{class}";
      } else if (i == split_at) {
        text += SplitInPath(model[i]) ? "{split}" : "{split}*";
      } else {
        const bool is_fixed =
            i % 2 == 1 || (!is_file_ && IsLiteral(model[i]) && std::ranges::all_of(names_, has_it));
        text += is_fixed ? model[i] : "*";
      }
    }
    return text;
  }

  std::vector<std::string_view> names_;
  bool is_file_;
};

// Of the paths of the least depth that is common.
std::vector<Level> LevelsOf(const Images& images) {
  std::map<std::size_t, std::vector<std::vector<std::string_view>>> by_depth;
  for (const Sample::Image& image : images) {
    std::vector<std::string_view> parts = SplitText(image.name, '/');
    by_depth[parts.size()].push_back(std::move(parts));
  }
  std::size_t most = 0;
  for (const auto& [depth, paths] : by_depth) most = std::max(most, paths.size());
  std::erase_if(by_depth, [&](const auto& each) { return each.second.size() * 2 < most; });
  const auto& [depth, paths] = *by_depth.begin();
  std::vector<Level> levels;
  for (std::size_t i = 0; i < depth; ++i) {
    std::vector<std::string_view> names;
    for (const auto& parts : paths) names.push_back(parts[i]);
    levels.emplace_back(std::move(names), i + 1 == depth);
  }
  return levels;
}

struct Candidate {
  std::string text;
  std::optional<std::size_t> depth;  // Of the class's folder, where that is fixed.
  bool in_file_name = false;
  // What it gives for the sample.
  dataset::Tally classes = {};
  std::set<dataset::Split> splits = {};
  std::size_t matched = 0;
  bool names_files = false;  // Nearly every file's name starts with the class that it gives.
};

std::vector<Candidate> Candidates(const std::vector<Level>& levels) {
  constexpr std::size_t kDeepest = 12;
  std::vector<Candidate> candidates;
  const auto add = [&](const std::map<std::size_t, std::string>& fields, std::size_t class_at) {
    std::string text;
    const std::size_t last = fields.rbegin()->first;
    for (std::size_t i = 0; i <= last; ++i)
      text += (fields.contains(i) ? fields.at(i) : levels[i].Plain()) + "/";
    text = last + 1 == levels.size() ? text.substr(0, text.size() - 1) : text + "**";
    const bool in_file_name = class_at + 1 == levels.size();
    candidates.push_back(
        {text, in_file_name ? std::nullopt : std::optional(class_at), in_file_name});
  };
  const std::size_t split_at =
      std::ranges::find_if(levels, &Level::MentionsSplits) - levels.begin();
  for (std::size_t at = 0; at < levels.size() && levels.size() <= kDeepest; ++at) {
    for (const std::string& form : at + 1 < levels.size() ? std::vector<std::string>{"{class}"}
                                                          : levels[at].WithClassWord(false)) {
      add({{at, form}}, at);
      if (split_at == at || split_at == levels.size()) continue;
      for (const std::string& split : levels[split_at].WithSplit())
        add({{at, form}, {split_at, split}}, at);
    }
    if (split_at != at) continue;
    for (const std::string& form : levels[at].WithClassWord(true)) add({{at, form}}, at);
  }
  // For paths of several depths.
  for (const char* text : {"**/{split}/{class}/*", "**/{split}/**/{class}/*",
                           "**/*{split}*/**/{class}/*", "**/{class}/*"}) {
    candidates.push_back({text, std::nullopt});
  }
  return candidates;
}

bool MakesSense(const Images& images, Candidate& candidate) {
  Images placed;
  try {
    const Pattern pattern(candidate.text);
    for (const Sample::Image& image : images) {
      const std::optional<Placement> place = pattern.Match(image.name);
      if (!place) continue;
      placed.push_back({image.name, {place->label}});
      if (place->split) candidate.splits.insert(*place->split);
    }
  } catch (const Error&) {
    return false;  // It has too many stars.
  }
  candidate.classes = ClassesOf(placed);
  candidate.matched = placed.size();
  candidate.names_files = !candidate.in_file_name && placed.size() * 10 > images.size() * 9 &&
                          AreNamedAfterLabels(placed);
  const std::size_t classes = candidate.classes.size();
  if (classes < 2 || placed.size() * 3 < images.size() || candidate.splits.size() == 1)
    return false;
  if (candidate.in_file_name) {
    // A counter is no class.
    const auto is_number = [](const auto& each) {
      return each.first.find_first_not_of("0123456789._- ") == std::string::npos;
    };
    if (classes * (std::ranges::all_of(candidate.classes, is_number) ? 10 : 2) > placed.size())
      return false;
  }
  const auto lies_in_a_class = [&](const Sample::Image& image) {
    const std::vector<std::string_view> parts = SplitText(image.name, '/');
    return parts.size() > 2 && candidate.classes.contains(std::string(parts[parts.size() - 3]));
  };
  if (!candidate.depth) {
    if (!candidate.in_file_name && !candidate.names_files &&
        std::ranges::any_of(placed, lies_in_a_class))
      return false;
    if (OnlyClass(candidate.classes)) return false;
    placed = InClassFolders(std::move(placed));
  }
  const std::optional<Doubt> doubt = DoubtFolders(placed, candidate.depth.value_or(0));
  // Splits below the classes are no fault where the pattern names them.
  const bool names_splits_below =
      candidate.text.find("{split}") > candidate.text.find("{class}") && !candidate.splits.empty();
  return (!doubt || (names_splits_below && !doubt->in_names)) &&
         !DoubtWrapper(placed, candidate.depth.value_or(0), candidate.classes) &&
         !DoubtLabels(placed, candidate.classes, placed.size());
}

}  // namespace

Suggestions LikelyLayouts(const Sample& sample) {
  Images images = sample.images();
  if (images.empty()) return {};
  // Some tools unpack an archive from Windows to files that are named like photos\cat\1.jpg.
  const bool has_backslashes = std::ranges::all_of(images, [](const Sample::Image& image) {
    return image.name.find('\\') != std::string::npos;
  });
  if (has_backslashes) {
    for (Sample::Image& image : images) std::ranges::replace(image.name, '\\', '/');
  }
  std::vector<Candidate> candidates;
  for (Candidate& candidate : Candidates(LevelsOf(images))) {
    if (MakesSense(images, candidate)) candidates.push_back(std::move(candidate));
  }
  // Among the words of a file's name, the fewest classes leave out the most that is not class.
  std::ranges::stable_sort(candidates, {}, [](const Candidate& each) {
    const std::size_t in_name = each.in_file_name ? 1 : 0;
    return std::tuple(in_name, ~each.splits.size(), !each.names_files, ~(in_name * each.matched),
                      in_name * each.classes.size());
  });
  Suggestions layouts;
  for (const Candidate& each : candidates) {
    if (each.splits != candidates[0].splits || (each.in_file_name && !layouts.empty())) continue;
    std::string outcome = DescribeClasses(each.classes, sample.is_whole());
    std::vector<std::string_view> splits;
    splits.reserve(each.splits.size());
    for (const dataset::Split split : each.splits) splits.push_back(dataset::SplitName(split));
    if (!splits.empty()) outcome += fmt::format("; splits: {}", fmt::join(splits, ", "));
    if (std::ranges::count(layouts, outcome, &Suggestion::outcome) > 0) continue;
    std::string text = each.text;
    if (has_backslashes) std::ranges::replace(text, '/', '\\');
    layouts.push_back(Giving("layout", text, outcome));
  }
  return layouts;
}

}  // namespace shardline::source
