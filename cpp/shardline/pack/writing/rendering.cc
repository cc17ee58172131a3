#include "shardline/pack/writing/rendering.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>

#include "shardline/dataset/describe.h"

namespace shardline::pack {
namespace {

std::vector<double> NumbersIn(const std::string& text, const std::string& expected) {
  std::vector<double> numbers;
  for (const std::string_view part : SplitText(text, ',')) {
    const std::optional<double> number = ParseDouble(TrimSpace(part));
    if (!number) throw options::BadValue(expected);
    numbers.push_back(*number);
  }
  return numbers;
}

bool AreWhole(const std::vector<double>& numbers, double low, double high) {
  return std::ranges::all_of(numbers,
                             [&](double n) { return n >= low && n <= high && n == std::floor(n); });
}

image::SampleRange ParseRange(const std::string& text) {
  const std::string expected = "a low and a higher number, such as 0,4095";
  const std::vector<double> ends = NumbersIn(text, expected);
  if (ends.size() != 2 || ends[0] >= ends[1]) throw options::BadValue(expected);
  return {ends[0], ends[1]};
}

std::vector<int> ParseBands(const std::string& text) {
  const std::string expected = "one band or three, counted from 1, such as 4,3,2";
  const std::vector<double> bands = NumbersIn(text, expected);
  if ((bands.size() != 1 && bands.size() != 3) || !AreWhole(bands, 1, 1024))
    throw options::BadValue(expected);
  return {bands.begin(), bands.end()};
}

image::Colour ParseColour(const std::string& text) {
  const std::string expected = "white, black, grey, or a colour such as '#336699' or 51,102,153";
  const std::map<std::string, std::string> names = {
      {"white", "ffffff"}, {"black", "000000"}, {"grey", "808080"}, {"gray", "808080"}};
  std::string hex = AsciiLower(TrimSpace(text));
  if (names.contains(hex)) hex = names.at(hex);
  if (hex.starts_with('#')) hex.erase(0, 1);
  if (hex.size() == 3) hex = {hex[0], hex[0], hex[1], hex[1], hex[2], hex[2]};
  std::vector<double> parts;
  if (unsigned rgb = 0;
      hex.size() == 6 &&
      std::from_chars(hex.data(), hex.data() + 6, rgb, 16).ptr == hex.data() + 6) {
    for (const int shift : {16, 8, 0}) parts.push_back((rgb >> shift) & 255);
  } else {
    parts = NumbersIn(text, expected);
  }
  if (parts.size() != 3 || !AreWhole(parts, 0, 255)) throw options::BadValue(expected);
  image::Colour colour;
  std::ranges::copy(parts, colour.begin());
  return colour;
}

}  // namespace

void DeclareRendering(options::OptionList& list, image::Rendering& rendering) {
  using options::ValueType;
  list.Add("range", rendering.range,
           ValueType<image::SampleRange>{"LOW,HIGH", "str | Sequence[float]", ParseRange},
           "The values that become black and white, in images of more than 8 bits")
      .StoredAs([&rendering] {
        return rendering.range ? Json::array({rendering.range->low, rendering.range->high})
                               : Json();
      })
      .Formerly(Json());
  // Its commas part the numbers of one value.
  list.Borrow(
          {.key = "bands",
           .help = "The band that becomes grey, or the three that become red, green and blue",
           .placeholder = "R,G,B",
           .python_type = "str | int | Sequence[int]",
           .read = [&rendering](const std::string& text) { rendering.bands = ParseBands(text); },
           .write = [&rendering] { return Json(rendering.bands); }})
      .Formerly(Json::array());
  list.Add("background", rendering.background,
           ValueType<image::Colour>{"COLOUR", "str | Sequence[int]", ParseColour},
           "The colour behind transparent images (default white)")
      .StoredAs([&rendering] { return Json(rendering.background); })
      .Formerly(image::kWhite);
}

image::Rendering RenderingFromJson(const Json& options) {
  image::Rendering rendering;
  options::OptionList list;
  DeclareRendering(list, rendering);
  for (const auto& item : options.items()) {
    if (list.Find(item.key()) != nullptr) list.Read({{item.key(), item.value()}}, "");
  }
  return rendering;
}

Json LossesToJson(const image::Losses& losses) {
  return {{"faint", losses.faint},     {"blank", losses.blank}, {"dark", losses.dark},
          {"thinned", losses.thinned}, {"low", losses.low},     {"high", losses.high},
          {"bands", losses.bands}};
}

image::Losses LossesFromJson(const Json& json) {
  return {json.at("faint"), json.at("blank"), json.at("dark"), json.at("thinned"),
          json.at("low"),   json.at("high"),  json.at("bands")};
}

void WarnOfLosses(const image::Losses& losses, std::uint64_t packed, Plan& plan) {
  if (plan.options.source.as_read) return;
  const std::string classes =
      fmt::format("{}: {}", Counted(plan.classes.size(), "class", "classes"),
                  dataset::ListNames(plan.classes, 6));
  Suggestion mend{.outcome = "pictures that keep their detail, with " + classes};
  // An odd picture or two are for `audit` to find.
  const auto warn = [&](std::uint64_t count, const std::string& loss, const std::string& key,
                        const std::string& value) {
    if (count * 100 < packed) return;
    plan.warnings.push_back(
        fmt::format("{} of {} {}", FormatCount(count), Counted(packed, "image"), loss));
    if (!key.empty()) mend.options[key] = value;
  };
  warn(losses.faint,
       fmt::format("come out nearly black or flat, as their samples run only from {} to {}; "
                   "--range says what is black and white",
                   losses.low, losses.high),
       "range", fmt::format("{},{}", losses.low, losses.high));
  warn(losses.blank,
       "come out blank, as they are transparent and match their background; --background sets "
       "another",
       "background",
       image::ContrastTo(plan.options.rendering.background) == image::kWhite ? "white" : "black");
  warn(losses.dark,
       "are nearly black, as masks and label maps are; check that they are the right files", "",
       "");
  // Satellites with many bands put blue, green and red after a first that shows haze.
  const char* const bands = losses.bands > 9 ? "4,3,2" : "1,2,3";
  warn(
      losses.thinned,
      fmt::format("lose bands, of which they have {}; --bands chooses those to keep", losses.bands),
      "bands", losses.bands < 3 ? "1" : bands);
  if (mend.options.empty()) return;
  Suggestions& ways = plan.suggestions;
  if (ways.empty())
    ways.push_back(Giving("as_read", "true", "as it is packed now, with " + classes));
  if (ways.size() == kMostSuggestions) ways.erase(ways.end() - 2);
  ways.insert(ways.begin(), std::move(mend));
}

}  // namespace shardline::pack
