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

// One dim picture may be a night scene. If no other is brighter, the samples have fewer bits.
bool AreAllDim(const Harm& harm, const Plan& plan) {
  constexpr double kOneIn = 20;
  return ShareNarrowRange(harm.losses) &&
         static_cast<double>(harm.losses.dim) * harm.scale * kOneIn >
             static_cast<double>(plan.Inputs());
}

// With room for the images that were not seen: to a whole number of bits, or a margin at each end.
std::string RangeToShow(const Harm& harm) {
  double low = harm.losses.low;
  double high = harm.losses.high > low ? harm.losses.high : low + 1;
  if (!harm.is_whole && low >= 0 && low * 4 < high && high > 0.5) {
    low = 0;
    high = std::exp2(std::ceil(std::log2(high + 1))) - 1;
  } else if (!harm.is_whole) {
    const double margin = (high - low) / 8;
    low -= margin;
    high += margin;
  }
  return fmt::format("{:.7g},{:.7g}", low, high);
}

std::string BandsToShow(int bands) {
  // Satellites with many bands put blue, green and red after a first that shows haze.
  if (bands > 9) return "4,3,2";
  return bands < 3 ? "1" : "1,2,3";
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

bool Harm::IsTooMuch(const Plan& plan) const {
  const double share =
      static_cast<double>(losses.ruined) * scale / static_cast<double>(plan.Inputs());
  return share > plan.options.max_rejected || share >= 1 || AreAllDim(*this, plan);
}

Error Harm::Stop(const Plan& plan) const {
  const image::Rendering& rendering = plan.options.rendering;
  std::vector<std::string> causes;
  const auto blame = [&](std::uint64_t count, const std::string& loss) {
    const auto all = static_cast<std::uint64_t>(std::llround(static_cast<double>(count) * scale));
    const char* const roughly = scale > 1 ? "about " : "at least ";
    causes.push_back(fmt::format("{}{} of {} would {}", is_whole ? "" : roughly, FormatCount(all),
                                 Counted(plan.Inputs(), "image"), loss));
  };

  Suggestion mend{.outcome = "pictures that keep their detail"};
  bool is_mended = true;
  const std::uint64_t faint = losses.faint + (ShareNarrowRange(losses) ? losses.dim : 0);
  if (faint > 0 && (ShareNarrowRange(losses) || (rendering.range && faint == losses.wide))) {
    blame(faint, fmt::format("come out nearly black or flat, as the samples run from {:.7g} to "
                             "{:.7g}; --range says what is black and white",
                             losses.low, losses.high));
    mend.options["range"] = RangeToShow(*this);
  } else if (faint > 0) {
    blame(faint, fmt::format("come out nearly black or flat, and no range suits both them and the "
                             "others. Convert them all alike or, if these truly are dark or plain, "
                             "give --range {}",
                             RangeToShow(*this)));
    is_mended = false;
  }
  if (losses.blank > 0) {
    blame(losses.blank, "come out blank; --background sets another colour behind them");
    const bool is_dark = image::ContrastTo(rendering.background) == image::kWhite;
    const char* const contrast = is_dark ? "white" : "black";
    mend.options["background"] = has_both_shades ? "grey" : contrast;
  }
  if (losses.thinned > 0) {
    blame(losses.thinned,
          fmt::format("lose bands, of which they have {}; --bands chooses those to keep",
                      losses.bands));
    mend.options["bands"] = BandsToShow(losses.bands);
  }

  Suggestions ways;
  if (is_mended) ways.push_back(std::move(mend));
  // The count is not known while shards are being written.
  const bool is_counted = is_whole || scale > 1;
  const double lost = (static_cast<double>(losses.ruined) * scale +
                       static_cast<double>(dataset::Total(plan.rejected))) /
                      static_cast<double>(plan.Inputs());
  if (!is_mended || (is_counted && lost < 0.25 && !AreAllDim(*this, plan))) {
    constexpr double kSparePercent = 5;
    const double percent =
        is_counted ? std::min(std::ceil(lost * 100) + kSparePercent, 100.0) : 100;
    if (lost < 1) {
      ways.push_back(
          Giving("max_rejected", fmt::format("{}%", percent), "a dataset without those images"));
    }
  }
  if (has_begun) {
    for (Suggestion& way : ways) way.options["overwrite"] = "true";
  }
  return Error(ErrorKind::kData, "{}.{}{}", fmt::format("{}", fmt::join(causes, ". And ")),
               examples.empty() ? "" : " For example:", examples)
      .With(std::move(ways));
}

void WarnOfLosses(const image::Losses& losses, std::uint64_t packed, Plan& plan) {
  // An odd picture or two are for `audit` to find.
  if (plan.options.source.as_read || losses.dark * 100 < packed) return;
  plan.warnings.push_back(fmt::format(
      "{} of {} are nearly black, as masks and label maps are; check that they are the right files",
      FormatCount(losses.dark), Counted(packed, "image")));
}

}  // namespace shardline::pack
