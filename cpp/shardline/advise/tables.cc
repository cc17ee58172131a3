#include "shardline/advise/tables.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "shardline/base/json/json.h"

namespace shardline::advise {
namespace {

using Row = std::vector<std::string>;

// `alignments` has an l or an r for each column.
std::string Table(const std::vector<Row>& rows, std::string_view alignments) {
  std::vector<std::size_t> widths(alignments.size());
  for (const Row& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const Row& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - row[i].size(), ' ');
      text += (alignments[i] == 'l' ? row[i] + padding : padding + row[i]) + "  ";
    }
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text;
}

Row EstimateRow(const Estimate& estimate, bool recommended) {
  const char* fits = estimate.batch_divides ? "yes" : "uneven batch";
  return {fmt::format("{} {}{}", recommended ? '>' : ' ', Label(estimate.machine),
                      estimate.measured ? "" : " *"),
          std::to_string(estimate.batch_size),
          FormatRange(estimate.images_per_second),
          FormatRange(estimate.hours),
          FormatRange(estimate.usd),
          estimate.fits ? fits : "no",
          std::string(BottleneckName(estimate.bottleneck))};
}

std::string CalibrationText(const Calibration& calibration) {
  std::string text = fmt::format("Calibrated: {} at {:.2f} times the catalogue's speed",
                                 calibration.family, calibration.accelerator);
  if (calibration.input) text += fmt::format(", and input at {:.2f} times", *calibration.input);
  return text + ".\n";
}

Json WorkloadToJson(const Workload& workload) {
  return {{"images", workload.images},
          {"image_width", workload.image_width},
          {"image_height", workload.image_height},
          {"model", EscapeBytes(workload.model)},
          {"size", workload.size},
          {"epochs", workload.epochs}};
}

}  // namespace

std::string AdviceAsText(const Catalogue& catalogue, const Workload& workload, const Advice& advice,
                         bool all) {
  std::vector<Row> rows = {
      {"  machine", "batch", "images/s", "hours", "USD", "fits", "bottleneck"}};
  for (const Estimate& estimate : advice.estimates) {
    const std::string label = Label(estimate.machine);
    const bool recommended = label == Label(advice.recommended.machine);
    const bool smallest = label == FamilyNamed(catalogue, estimate.machine.family).machines[0].name;
    if (all || recommended || smallest || estimate.measured) {
      rows.push_back(EstimateRow(estimate, recommended));
    }
  }
  std::string text = fmt::format(
      "{} at {} pixels, {} of {} ({}x{})\n\n{}\n", Printable(workload.model), workload.size,
      Counted(workload.epochs, "epoch"), Counted(workload.images, "image"), workload.image_width,
      workload.image_height, Table(rows, "lrrrrll"));
  text += fmt::format(
      "* No published measurement. All rows are estimates from ResNet-50 in other frameworks,\n"
      "  at {}on-demand prices of {}.{}\n",
      workload.spot ? "Spot's usual share of the " : "", catalogue.date,
      all ? "" : fmt::format(" --all shows all {}.", advice.estimates.size()));
  if (workload.calibration) text += CalibrationText(*workload.calibration);
  text += fmt::format("\nRecommended: {}\n", Summarise(advice.recommended));
  for (const std::string& reason : advice.reasons) text += fmt::format("- {}\n", reason);
  if (advice.resize) text += fmt::format("- {}\n", advice.resize_hint);
  return text;
}

Json AdviceAsJson(const Catalogue& catalogue, const Workload& workload, const Advice& advice) {
  Json json = {{"catalogue_date", catalogue.date},
               {"workload", WorkloadToJson(workload)},
               {"recommended", EstimateToJson(advice.recommended)},
               {"meets_limits", advice.meets_limits},
               {"reasons", advice.reasons},
               {"resize", advice.resize ? Json(*advice.resize) : Json()},
               {"resize_hint", advice.resize ? Json(advice.resize_hint) : Json()},
               {"calibrated", workload.calibration.has_value()}};
  for (const Estimate& estimate : advice.estimates) {
    json["estimates"].push_back(EstimateToJson(estimate));
  }
  return json;
}

std::string MachinesAsText(const Catalogue& catalogue) {
  std::vector<Row> rows = {{"--accelerator", "machine type", "vCPUs", "USD/hour", "regions"}};
  for (const Family& family : catalogue.families) {
    for (const Machine& machine : family.machines) {
      rows.push_back(
          {machine.name, machine.machine_type, std::to_string(machine.vcpus),
           fmt::format("{}{:.2f}", machine.price_listed ? "" : "~", machine.usd_per_hour),
           fmt::format("{}", fmt::join(machine.regions, " "))});
    }
  }
  return fmt::format("{}\nPrices of {}; ~ marks a derived one.\n", Table(rows, "llrrl"),
                     catalogue.date);
}

Json MachinesAsJson(const Catalogue& catalogue) {
  Json json = {{"catalogue_date", catalogue.date}};
  for (const Family& family : catalogue.families) {
    for (const Machine& machine : family.machines) {
      Json entry = MachineToJson(machine);
      entry["regions"] = machine.regions;
      json["machines"].push_back(entry);
    }
  }
  return json;
}

std::string AccuracyAsText(const std::vector<HeldOutFigure>& figures) {
  std::vector<Row> rows = {{"left out", "source", "published", "predicted", "range", "error"}};
  int within = 0;
  for (const auto& [figure, predicted, error] : figures) {
    const double published = figure.images_per_second;
    if (predicted.low <= published && published <= predicted.high) ++within;
    rows.push_back({fmt::format("{}:{}", figure.family, figure.devices), figure.source,
                    fmt::format("{:.0f}", published), fmt::format("{:.0f}", predicted.typical),
                    FormatRange(predicted), fmt::format("{:+.0f}%", 100 * error)});
  }
  return fmt::format("{}\nMedian error {:.1f}%; {} of {} figures lie within their range.\n",
                     Table(rows, "llrrrr"), 100 * MedianAbsoluteError(figures), within,
                     figures.size());
}

Json AccuracyAsJson(const std::vector<HeldOutFigure>& figures) {
  Json json = {{"median_error", MedianAbsoluteError(figures)}};
  for (const auto& [figure, predicted, error] : figures) {
    json["figures"].push_back({{"family", figure.family},
                               {"devices", figure.devices},
                               {"source", figure.source},
                               {"published", figure.images_per_second},
                               {"predicted", RangeToJson(predicted)},
                               {"error", error}});
  }
  return json;
}

}  // namespace shardline::advise
