#include "shardline/pack/writing/rendering.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>

#include "shardline/base/json/json.h"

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

// Whether the images of more than 8 bits, all together, leave most of their range unused.
bool ShareNarrowRange(const image::Losses& losses) {
  return losses.wide > 0 && (losses.high - losses.low) * 4 <= losses.capacity;
}

// The share of the source that so many of the images looked at stand for.
double ShareOfSource(std::uint64_t count, const Harm& harm, const Plan& plan) {
  return static_cast<double>(count) * harm.scale / static_cast<double>(plan.Inputs());
}

constexpr double kOddShare = 0.05;

// One dim picture may be a night scene. If no other is brighter, the samples have fewer bits.
bool AreAllDim(const Harm& harm, const Plan& plan) {
  return ShareNarrowRange(harm.losses) && ShareOfSource(harm.losses.dim, harm, plan) > kOddShare;
}

// With room for the images that were not seen: to a whole number of bits, or a margin at each end.
std::string RangeToShow(const image::Losses& losses, bool is_whole) {
  double low = losses.low;
  double high = losses.high > low ? losses.high : low + 1;
  if (!is_whole && low >= 0 && low * 4 < high && high > 0.5) {
    low = 0;
    high = std::exp2(std::ceil(std::log2(high + 1))) - 1;
  } else if (!is_whole) {
    const double margin = (high - low) / 8;
    low -= margin;
    high += margin;
  }
  return fmt::format("{:.10g},{:.10g}", low, high);
}

// One way in which images are harmed, and the option that mends it. No value may suit them all.
struct Cause {
  std::uint64_t count = 0;
  std::string loss;
  std::string key;
  std::string value = {};
};

Cause RangeCause(const Harm& harm, const Plan& plan) {
  const image::Losses& all = harm.losses;
  const image::Losses& narrow = harm.narrow;
  const bool has_range = plan.options.rendering.range.has_value();
  const bool suits_all = ShareNarrowRange(all) || (has_range && all.faint == all.wide);
  const std::uint64_t others = all.wide - narrow.wide;
  const bool suits_most = !has_range && ShareNarrowRange(narrow) && others < narrow.wide &&
                          ShareOfSource(others, harm, plan) <= kOddShare;
  if (!suits_all && !suits_most) {
    return {all.faint,
            fmt::format("come out nearly black or flat, and no range suits both them and the "
                        "others. Convert them all alike or, if these truly are dark or plain, "
                        "give --range {}",
                        RangeToShow(all, harm.is_whole)),
            "range"};
  }
  const image::Losses& suited = suits_all ? all : narrow;
  return {narrow.wide,
          fmt::format("come out nearly black or flat, as the samples run from {:.7g} to {:.7g}; "
                      "--range says what is black and white",
                      suited.low, suited.high),
          "range", RangeToShow(suited, harm.is_whole)};
}

Cause BackgroundCause(const Harm& harm, const Plan& plan) {
  const bool is_dark = image::ContrastTo(plan.options.rendering.background) == image::kWhite;
  const char* const contrast = is_dark ? "white" : "black";
  return {harm.losses.blank, "come out blank; --background sets another colour behind them",
          "background", harm.has_both_shades ? "grey" : contrast};
}

Cause BandsCause(const Harm& harm, const Plan& plan) {
  const int bands = harm.losses.bands;
  Cause cause{
      harm.losses.thinned,
      fmt::format("lose bands, of which they have {}; --bands chooses those to keep", bands),
      "bands"};
  // Satellites with many bands put blue, green and red after a first that shows haze.
  const bool is_satellite = bands > 9;
  if (bands >= 3 && !is_satellite) {
    cause.value = "1,2,3";
  } else if (!harm.IsCounted() || ShareOfSource(cause.count, harm, plan) > 0.5) {
    cause.value = is_satellite ? "4,3,2" : "1";  // These would spoil ordinary photos.
  }
  return cause;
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
  return {{"ruined", losses.ruined},    {"faint", losses.faint}, {"blank", losses.blank},
          {"thinned", losses.thinned},  {"dark", losses.dark},   {"bands", losses.bands},
          {"wide", losses.wide},        {"low", losses.low},     {"high", losses.high},
          {"capacity", losses.capacity}};
}

image::Losses LossesFromJson(const Json& json) {
  const image::Losses none;
  return {.ruined = json.value("ruined", none.ruined),
          .faint = json.at("faint"),
          .blank = json.at("blank"),
          .thinned = json.at("thinned"),
          .dark = json.at("dark"),
          .bands = json.at("bands"),
          .wide = json.value("wide", none.wide),
          .low = json.at("low"),
          .high = json.at("high"),
          .capacity = json.value("capacity", none.capacity)};
}

void Harm::Add(const image::Losses& more, std::string_view name, std::string_view detail) {
  losses.Add(more);
  if (more.faint + more.dim > 0) narrow.Add(more);
  if (more.ruined > 0 && example.empty()) {
    example = fmt::format(" For example:\n  {}: {}", Printable(name), Printable(detail));
  }
}

bool Harm::IsTooMuch(const Plan& plan) const {
  const double share = ShareOfSource(losses.ruined, *this, plan);
  return share > plan.options.max_rejected || share >= 1 || AreAllDim(*this, plan);
}

Error Harm::Stop(const Plan& plan) const {
  const bool are_all_dim = AreAllDim(*this, plan);
  std::vector<Cause> causes;
  if (losses.faint > 0 || are_all_dim) causes.push_back(RangeCause(*this, plan));
  if (losses.blank > 0) causes.push_back(BackgroundCause(*this, plan));
  if (losses.thinned > 0) causes.push_back(BandsCause(*this, plan));

  std::string message;
  Suggestion mend{.outcome = "pictures that keep their detail"};
  const char* const roughly = IsCounted() ? "about " : "at least ";
  for (const Cause& cause : causes) {
    message += fmt::format("{}{}{} of {} would {}.", message.empty() ? "" : " And ",
                           is_whole ? "" : roughly,
                           FormatCount(std::llround(static_cast<double>(cause.count) * scale)),
                           Counted(plan.Inputs(), "image"), cause.loss);
    mend.options[cause.key] = cause.value;
  }
  if (has_begun) mend.options["overwrite"] = "true";

  Suggestions ways;
  const bool is_mended = std::ranges::none_of(causes, &std::string::empty, &Cause::value);
  if (is_mended) ways.push_back(std::move(mend));
  // Going on without them is offered for a few, or for want of anything better.
  const double lost =
      ShareOfSource(losses.ruined, *this, plan) +
      (static_cast<double>(dataset::Total(plan.rejected)) / static_cast<double>(plan.Inputs()));
  if (is_mended ? IsCounted() && !are_all_dim && lost < 0.25 : lost < 0.9) {
    const double percent = IsCounted() ? std::ceil((lost + kOddShare) * 100) : 100;
    ways.push_back(
        Giving("max_rejected", fmt::format("{}%", percent), "a dataset without those images"));
  }
  return Error(ErrorKind::kData, "{}{}", message, example).With(std::move(ways));
}

void WarnOfLosses(const image::Losses& losses, std::uint64_t packed, Plan& plan) {
  // An odd picture or two are for `audit` to find.
  if (plan.options.source.as_read || losses.dark * 100 < packed) return;
  plan.warnings.push_back(fmt::format(
      "{} of {} are nearly black, as masks and label maps are; check that they are the right files",
      FormatCount(losses.dark), Counted(packed, "image")));
}

}  // namespace shardline::pack
