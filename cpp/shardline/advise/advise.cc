#include "shardline/advise/advise.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <iterator>

#include "shardline/advise/hardware/reference.h"
#include "shardline/advise/names.h"
#include "shardline/base/error.h"
#include "shardline/base/text/text.h"

namespace shardline::advise {
namespace {

constexpr std::array kWorkerCounts = {2, 4};
constexpr double kWorthPaying = 1.5;    // Times the least cost, when no limit is given.
constexpr double kWorthResizing = 1.2;  // Times as fast.
constexpr double kResizeMargin = 256.0 / 224;
constexpr double kUsdAGigabyteMonth = 0.02;
constexpr Range kUsdToMoveAGigabyte = {0.02, 0.05, 0.14};
constexpr double kFeatureBytes = 12'288;  // Of an image, in a large dataset.

std::vector<Estimate> EstimateAll(const Catalogue& catalogue, const Workload& workload) {
  std::vector<Estimate> estimates;
  const auto add = [&](const Machine& machine, int workers) {
    if (!OfferedIn(machine, workload.region)) return;
    if (workload.tensorflow_only && !machine.runs_tensorflow) return;
    if (workload.spot && !machine.spot_allowed) return;
    if (workload.flex_start && machine.flex_start == FlexStart::kRefused) return;
    estimates.push_back(EstimateOn(catalogue, workload,
                                   Resolve(catalogue, machine.name, workers, workload.region)));
  };
  for (const Family& family : catalogue.families) {
    for (const Machine& machine : family.machines) add(machine, 1);
    if (family.kind != Kind::kGpu) continue;
    for (const int workers : kWorkerCounts) add(family.machines.back(), workers);
  }
  return estimates;
}

template <typename Keep>
std::vector<Estimate> Those(const std::vector<Estimate>& estimates, Keep keep) {
  std::vector<Estimate> kept;
  std::ranges::copy_if(estimates, std::back_inserter(kept), keep);
  return kept;
}

std::vector<Estimate> ThoseAble(const std::vector<Estimate>& estimates, const Workload& workload) {
  const bool preset = KindOfModel(workload.model) == ModelKind::kPreset;
  return Those(estimates, [&](const Estimate& e) {
    // TensorFlow's TPU build has no KerasHub.
    const bool on_jax = !workload.tensorflow_only && (e.machine.pod || !e.machine.runs_tensorflow);
    return e.fits && e.batch_divides && (!preset || e.machine.kind != Kind::kTpu || on_jax);
  });
}

std::optional<QuotaUse> LackOf(const Machine& machine, const Workload& workload) {
  const std::string region = workload.region.empty() ? "us-central1" : workload.region;
  return Shortfall(QuotaUses(machine, region, IsPreemptible(workload, machine)),
                   workload.quota.value_or(Quota()));
}

std::vector<Estimate> ThoseInQuota(const std::vector<Estimate>& able, const Workload& workload) {
  return Those(able, [&](const Estimate& e) { return !LackOf(e.machine, workload); });
}

Estimate Cheapest(const std::vector<Estimate>& estimates) {
  return *std::ranges::min_element(estimates, {}, [](const Estimate& e) { return e.usd.high; });
}

// Of machines within a few percent of the fastest, the cheapest.
Estimate Fastest(const std::vector<Estimate>& estimates) {
  const double least = std::ranges::min_element(estimates, {}, [](const Estimate& e) {
                         return e.hours.high;
                       })->hours.high;
  return Cheapest(
      Those(estimates, [&](const Estimate& e) { return e.hours.high <= 1.05 * least; }));
}

// The largest share of a limit that the slow end of the estimate uses.
double ShareOfLimits(const Estimate& estimate, const Workload& workload) {
  return std::max(estimate.hours.high / workload.deadline_hours.value_or(INFINITY),
                  estimate.usd.high / workload.budget_usd.value_or(INFINITY));
}

std::string LimitsText(const Workload& workload) {
  std::string text;
  if (workload.deadline_hours) text = fmt::format("{:g} hours", *workload.deadline_hours);
  if (workload.budget_usd) {
    text += fmt::format("{}${:g}", text.empty() ? "" : " and ", *workload.budget_usd);
  }
  return text;
}

struct Choice {
  Estimate estimate;
  bool meets_limits;
  std::string why;
};

Choice Choose(const std::vector<Estimate>& able, const Workload& workload) {
  if (!workload.deadline_hours && !workload.budget_usd) {
    const double most = kWorthPaying * Cheapest(able).usd.high;
    return {Fastest(Those(able, [&](const Estimate& e) { return e.usd.high <= most; })), true,
            fmt::format("It is the fastest that costs at most {} times the cheapest. --deadline or "
                        "--budget strikes another balance.",
                        kWorthPaying)};
  }
  const auto share = [&](const Estimate& e) { return ShareOfLimits(e, workload); };
  const auto within = Those(able, [&](const Estimate& e) { return share(e) <= 1; });
  if (within.empty()) {
    return {*std::ranges::min_element(able, {}, share), false,
            fmt::format("No machine is sure to stay within {}. This one comes nearest.",
                        LimitsText(workload))};
  }
  return {workload.deadline_hours ? Cheapest(within) : Fastest(within), true,
          fmt::format("It is the {} that stays within {} even at the slow end of its range.",
                      workload.deadline_hours ? "cheapest" : "fastest", LimitsText(workload))};
}

std::string BottleneckReason(const Estimate& estimate) {
  if (estimate.bottleneck == Bottleneck::kAccelerator) {
    return fmt::format("The {} sets the pace: input could supply {} images a second.",
                       estimate.machine.kind == Kind::kCpu ? "model" : "accelerator",
                       FormatRange(estimate.input_limit));
  }
  return fmt::format("It is held back by {}: the model could take {} images a second.",
                     BottleneckName(estimate.bottleneck), FormatRange(estimate.accelerator_limit));
}

void AddCaveats(const Catalogue& catalogue, const Workload& workload,
                const std::vector<Estimate>& able, Advice& advice) {
  const Machine& machine = advice.recommended.machine;
  const Family& family = FamilyNamed(catalogue, machine.family);
  const auto measured = Those(able, [](const Estimate& e) { return e.measured; });
  if (!advice.recommended.measured) {
    std::string text = fmt::format("No measurement of {} has been published.",
                                   HasPublishedFigure(catalogue, family)
                                       ? fmt::format("{} at this size", family.name)
                                       : family.name);
    if (!measured.empty()) {
      const Choice other = Choose(measured, workload);
      text += fmt::format(" Of the machines that have one, the {} is {}.",
                          other.meets_limits ? "choice" : "nearest to the limit",
                          Summarise(other.estimate));
    }
    advice.reasons.push_back(text);
  }
  if (!machine.price_listed) advice.reasons.emplace_back("Its price is derived, not listed.");
  if (KindOfModel(workload.model) == ModelKind::kPreset) {
    advice.reasons.emplace_back(
        "Single TPUs before v6e were passed over: there a preset needs --backend jax.");
  }
  if (!family.note.empty()) advice.reasons.push_back(family.note);
}

// Sets the choice within quota beside the one that more quota would allow.
void AddQuotaHint(const std::vector<Estimate>& able, const Workload& workload, Advice& advice) {
  const Estimate best = Choose(able, workload).estimate;
  const std::optional<QuotaUse> lack = LackOf(best.machine, workload);
  const std::vector<Estimate> allowed = ThoseInQuota(able, workload);
  if (!lack || allowed.empty()) return;
  const Estimate usual = Choose(allowed, workload).estimate;
  const std::string ask = fmt::format("{} of the quota {}", lack->amount, lack->metric);
  if (!workload.quota) {
    advice.reasons.push_back(fmt::format(
        "It needs {}, which a new project lacks. Without that, take {}.", ask, Summarise(usual)));
    return;
  }
  const auto share = [](double part, double whole) { return 100 * part / whole; };
  advice.reasons.push_back(
      fmt::format("{} would take about {:.0f}% of the time, for {:.0f}% of the cost. It needs {}.",
                  Summarise(best), share(best.hours.typical, usual.hours.typical),
                  share(best.usd.typical, usual.usd.typical), ask));
}

// Looks at the choice both before and after, since a machine may lose only for want of input.
void AddResizeHint(const Catalogue& catalogue, const Workload& workload, Advice& advice) {
  const int side = static_cast<int>(std::lround(workload.size * kResizeMargin));
  if (side >= std::min(workload.image_width, workload.image_height)) return;
  const Workload resized = Resized(catalogue, workload, side);
  const Estimate after =
      Choose(ThoseAble(EstimateAll(catalogue, resized), resized), resized).estimate;
  const auto gains = [&](const Machine& machine) {
    return EstimateOn(catalogue, workload, machine).hours.typical >=
           kWorthResizing * EstimateOn(catalogue, resized, machine).hours.typical;
  };
  if (!gains(advice.recommended.machine) && !gains(after.machine)) return;
  advice.resize = side;
  advice.resize_hint =
      fmt::format("Packing with --resize {} would lift the input limit. The choice would be {}.",
                  side, Summarise(after));
}

}  // namespace

std::string Label(const Machine& machine) {
  return machine.workers == 1 ? machine.name : fmt::format("{} x{}", machine.name, machine.workers);
}

std::string Summarise(const Estimate& estimate) {
  return fmt::format("{} ({} hours, ${})", Label(estimate.machine), FormatRange(estimate.hours),
                     FormatRange(estimate.usd));
}

Advice Advise(const Catalogue& catalogue, const Workload& workload) {
  RefuseZone(workload.region);
  Advice advice{.estimates = EstimateAll(catalogue, workload)};
  if (advice.estimates.empty()) {
    throw Error(ErrorKind::kUsage,
                "Vertex AI has no such machine in {}. `shardline advise --list` shows the regions",
                Printable(workload.region));
  }
  const std::vector<Estimate> able = ThoseAble(advice.estimates, workload);
  if (able.empty()) {
    throw Error(ErrorKind::kUsage,
                "{} at --size {} fits in the memory of no machine{}. Lower --size or --batch-size",
                Printable(workload.model), workload.size,
                workload.region.empty() ? "" : " in " + Printable(workload.region));
  }
  std::vector<Estimate> allowed = workload.quota ? ThoseInQuota(able, workload) : able;
  if (allowed.empty()) {
    advice.has_quota = false;
    allowed = {*std::ranges::min_element(able, {}, [](const Estimate& e) {
      return std::pair(e.machine.kind != Kind::kGpu, e.machine.usd_per_hour);
    })};
  }
  const Choice choice = Choose(allowed, workload);
  advice.recommended = choice.estimate;
  advice.fastest = Fastest(allowed);
  advice.meets_limits = choice.meets_limits;
  advice.reasons = {choice.why, BottleneckReason(choice.estimate)};
  AddCaveats(catalogue, workload, allowed, advice);
  AddQuotaHint(able, workload, advice);
  AddResizeHint(catalogue, workload, advice);
  return advice;
}

Bill BillFor(const Catalogue& catalogue, const Workload& workload, const Advice& advice) {
  const auto images = static_cast<double>(workload.images);
  const double pixels = images * workload.image_width * workload.image_height;
  const double bytes = workload.bytes > 0 ? static_cast<double>(workload.bytes)
                                          : catalogue.assumptions.jpeg_bytes_per_pixel * pixels;
  Workload million = workload;
  million.images = 1'000'000;
  Bill bill{
      .packing = EstimatePacking(catalogue, workload.images, static_cast<std::uint64_t>(bytes)),
      .dataset_usd_a_month = kUsdAGigabyteMonth * bytes / 1e9,
      .usd_a_million_predictions = EstimateFeatures(catalogue, million).usd,
      .transfer_usd = kUsdToMoveAGigabyte * (bytes / 1e9)};
  const auto add = [&](std::string name, Range hours, Range usd) {
    bill.ways.push_back({std::move(name), bill.packing.hours + hours,
                         bill.packing.usd + usd + Exactly(bill.dataset_usd_a_month)});
  };
  const Workload frozen{.images = workload.images, .model = "dinov2-small", .size = 196};
  if (KnowsModel(catalogue, frozen.model)) {
    const PackingEstimate features = EstimateFeatures(catalogue, frozen);
    add("a head on dinov2-small's features, with no GPU", features.hours,
        features.usd + Exactly(kUsdAGigabyteMonth * kFeatureBytes * images / 1e9));
  }
  const std::string recommended = Label(advice.recommended.machine);
  add("training on " + recommended + ", as recommended", advice.recommended.hours,
      advice.recommended.usd);
  if (const std::string fastest = Label(advice.fastest.machine); fastest != recommended) {
    add("training on " + fastest + ", the fastest", advice.fastest.hours, advice.fastest.usd);
  }
  return bill;
}

}  // namespace shardline::advise
