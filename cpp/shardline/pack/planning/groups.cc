#include "shardline/pack/planning/groups.h"

#include <algorithm>
#include <array>
#include <map>

#include "shardline/base/text/text.h"
#include "shardline/source/text/regex.h"

namespace shardline::pack {
namespace {

struct Kinship {
  const char* kind;
  // For --group-by-path. It captures what the images share.
  const char* pattern;
  const char* sign;  // In the path of each that is not an original.
};

constexpr std::array<Kinship, 3> kKinships = {{
    {"one patient or video",
     R"((?i)^(?:.*?(?<![a-z])((?:patient|person|subject|video|vid|clip)[ _-]?\d+)|().*))",
     R"((?i)(?<![a-z])(patient|person|subject|video|vid|clip)[ _-]?\d)"},
    {"one video or scan", R"((?i)^(?:(.*?)[ _.-]*(?<![a-z])(?:frame|slice)[ _.-]?\d|().*))",
     R"((?i)(?<![a-z])(frame|slice)[ _.-]?\d)"},
    {"one original",
     R"((?i)^(.*?)(?:[ _-]+(?:aug[a-z]*|[hv]?flip[a-z]*|mirror[a-z]*|rot(?:ated?)?|copy|crop|tile|patch|\d+deg)[ _-]?\d*)*(?:\.\w+)?$)",
     R"((?i)[^/][ _-](aug[a-z]*|[hv]?flip[a-z]*|mirror[a-z]*|rot(ated?)?|copy|crop|tile|patch|\d+deg)[ _-]?\d*\.\w+$)"},
}};

// Two sampled images that are kin, if enough are to sway a score.
std::optional<std::array<std::string, 2>> KinIn(const std::vector<source::Sample::Image>& images,
                                                const Kinship& kinship, const Summary& summary) {
  const source::Regex pattern(kinship.pattern, source::Regex::Text::kBytes, "");
  const source::Regex sign(kinship.sign, source::Regex::Text::kBytes, "");
  std::map<std::string_view, const std::string*> firsts;
  std::optional<std::array<std::string, 2>> example;
  std::size_t marked = 0;
  for (const source::Sample::Image& image : images) {
    const std::vector<std::string_view> found = pattern.Search(image.name);
    if (found.size() < 2) continue;
    marked += sign.Search(image.name).empty() ? 0 : 1;
    const auto [first, is_new] =
        firsts.emplace(found[1].empty() ? found[0] : found[1], &image.name);
    if (!is_new && !example) example = {*first->second, image.name};
  }
  // With a group for each class, as cat/frame1.jpg and cat/frame2.jpg give, nothing can be held
  // out.
  const bool can_be_split = firsts.size() > summary.classes.size();
  return marked * 10 >= images.size() && can_be_split ? example : std::nullopt;
}

Error Scattered(const std::string& cause, Suggestion grouping, const Options& options) {
  grouping.outcome = "splits that keep them together";
  if (options.stratify) grouping.options["stratify"] = "";
  return Error(ErrorKind::kData,
               "{}. Related images on both sides of a split would make the scores too high", cause)
      .With({std::move(grouping), Giving("group_by", "none", "each image is dealt out alone")});
}

}  // namespace

void RefuseScatteredGroups(const Summary& summary, const source::Overview& overview,
                           const Options& options) {
  if (options.stratify && summary.in_group_column) {
    throw Scattered("--stratify cannot keep the groups of the column 'group' whole", {}, options);
  }
  // A handful of images is a first try, and gives no score to speak of.
  constexpr std::uint64_t kHandful = 20;
  const bool holds_out = options.split.value_or(kDefaultShares)[dataset::Split::kTrain] < 1;
  const bool has_chosen = options.source.as_read || !options.source.group_by.empty() ||
                          AsksForGroups(options) || summary.in_group_column;
  if (options.split_by == SplitBy::kPath || has_chosen || !holds_out ||
      summary.dealt_alone < kHandful) {
    return;
  }
  if (const dataset::Tally& columns = overview.repeated_subjects; !columns.empty()) {
    const std::string& widest =
        std::ranges::max_element(columns, {}, &dataset::Tally::value_type::second)->first;
    throw Scattered(
        fmt::format("several images have one value in the labels' column '{}'", Printable(widest)),
        Giving("group_by", widest), options);
  }
  const std::vector<source::Sample::Image> images = summary.sample.images();
  for (const Kinship& kinship : kKinships) {
    if (const auto kin = KinIn(images, kinship, summary)) {
      throw Scattered(fmt::format("names such as {} and {} seem to come from {}",
                                  Printable((*kin)[0]), Printable((*kin)[1]), kinship.kind),
                      Giving("group_by_path", kinship.pattern), options);
    }
  }
}

}  // namespace shardline::pack
