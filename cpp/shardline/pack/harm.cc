#include "shardline/pack/harm.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "shardline/base/text/text.h"

namespace shardline::pack {
namespace {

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
