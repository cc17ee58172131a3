#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "shardline/advise/advise.h"
#include "shardline/advise/hardware/reference.h"
#include "shardline/advise/names.h"
#include "shardline/commands/commands.h"
#include "shardline/commands/suggestions.h"
#include "shardline/dataset/dataset.h"
#include "shardline/image/image.h"
#include "shardline/run/calibrate.h"
#include "shardline/run/plan.h"
#include "shardline/storage/paths/path.h"

namespace shardline::commands {
namespace {

// A positive number as people type it: 1,200,000, 1.2M or $50.
options::ValueType<double> Amount(const char* placeholder, const std::vector<options::Unit>& units,
                                  const char* example) {
  return {placeholder, "float | str", [=](const std::string& typed) {
            const bool in_dollars = std::ranges::count(units, "$", &options::Unit::suffix) > 0;
            std::string_view text = TrimSpace(typed);
            if (in_dollars && text.starts_with('$')) text.remove_prefix(1);
            const double amount = options::ParseAmount(text, units).value_or(0);
            if (amount >= 1e-6 && amount <= 1e12) return amount;
            throw options::BadValue(
                fmt::format("a number above 0 and up to 1e12, such as {}", example));
          }};
}

std::uint64_t ParseImageCount(const std::string& text) {
  const double count = Amount("", {{"k", 1e3}, {"m", 1e6}, {"b", 1e9}}, "50000 or 2M").parse(text);
  if (count >= 1 && std::abs(count - std::round(count)) <= 1e-3) return std::llround(count);
  throw options::BadValue("a whole number");
}

image::Size ParseImageSize(const std::string& text) {
  const auto side = [](const std::string& part) {
    const std::uint64_t pixels = ParseUnsigned(TrimSpace(part)).value_or(0);
    if (pixels >= 1 && pixels <= 65'535) return static_cast<int>(pixels);
    throw options::BadValue("WxH, such as 4000x3000, up to 65535 each");
  };
  const auto [width, height] = run::SplitSides(text).value_or(std::pair("", ""));
  return {side(width), side(height)};
}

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

Row EstimateRow(const advise::Estimate& estimate, bool recommended) {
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

std::string CalibrationText(const advise::Calibration& calibration) {
  std::string text = fmt::format("Calibrated: {} at {:.2f} times the catalogue's speed",
                                 calibration.family, calibration.accelerator);
  if (calibration.input) text += fmt::format(", and input at {:.2f} times", *calibration.input);
  return text + ".\n";
}

Json WorkloadToJson(const advise::Workload& workload) {
  return {{"images", workload.images},
          {"image_width", workload.image_width},
          {"image_height", workload.image_height},
          {"model", EscapeBytes(workload.model)},
          {"size", workload.size},
          {"epochs", workload.epochs}};
}

std::string BillAsText(const advise::Bill& bill) {
  std::vector<Row> rows = {{"  from images to a model", "hours", "USD"}};
  for (const advise::Way& way : bill.ways) {
    rows.push_back({"  " + way.name, FormatRange(way.hours), FormatRange(way.usd)});
  }
  return fmt::format(
      "{}\nEach includes packing (${}) and a month's storage (${:.2f} for the dataset).\n"
      "Reading it from another region adds ${} an epoch.\n"
      "Predicting on Dataflow's CPUs costs ${} for a million images.\n",
      Table(rows, "lrr"), FormatRange(bill.packing.usd), bill.dataset_usd_a_month,
      FormatRange(bill.transfer_usd), FormatRange(bill.usd_a_million_predictions));
}

Json BillAsJson(const advise::Bill& bill) {
  Json json = {{"packing_usd", RangeToJson(bill.packing.usd)},
               {"dataset_usd_a_month", bill.dataset_usd_a_month},
               {"transfer_usd_an_epoch", RangeToJson(bill.transfer_usd)},
               {"usd_a_million_predictions", RangeToJson(bill.usd_a_million_predictions)}};
  for (const advise::Way& way : bill.ways) {
    json["ways"].push_back(
        {{"name", way.name}, {"hours", RangeToJson(way.hours)}, {"usd", RangeToJson(way.usd)}});
  }
  return json;
}

std::string EstimatesAsText(const advise::Advice& advice) {
  std::vector<Row> rows = {
      {"  machine", "batch", "images/s", "hours", "USD", "fits", "bottleneck"}};
  for (const advise::Estimate& estimate : advice.estimates) {
    rows.push_back(
        EstimateRow(estimate, Label(estimate.machine) == Label(advice.recommended.machine)));
  }
  return Table(rows, "lrrrrll") + "\n* No published measurement.\n";
}

std::string AdviceAsText(const advise::Catalogue& catalogue, const advise::Workload& workload,
                         const advise::Advice& advice, bool all) {
  std::string text = fmt::format(
      "{} at {} pixels, {} of {} ({}x{})\n\n{}\n", Printable(workload.model), workload.size,
      Counted(workload.epochs, "epoch"), Counted(workload.images, "image"), workload.image_width,
      workload.image_height, BillAsText(BillFor(catalogue, workload, advice)));
  text += all ? EstimatesAsText(advice)
              : fmt::format("--all shows all {} machines.\n", advice.estimates.size());
  text += fmt::format(
      "These are estimates from ResNet-50 in other frameworks, at {}on-demand prices of {}.\n",
      workload.spot ? "Spot's usual share of the " : "", catalogue.date);
  if (workload.calibration) text += CalibrationText(*workload.calibration);
  text += fmt::format("\nRecommended: {}\n", Summarise(advice.recommended));
  for (const std::string& reason : advice.reasons) text += fmt::format("- {}\n", reason);
  if (advice.resize) text += fmt::format("- {}\n", advice.resize_hint);
  return text;
}

Json AdviceAsJson(const advise::Catalogue& catalogue, const advise::Workload& workload,
                  const advise::Advice& advice) {
  Json json = {{"catalogue_date", catalogue.date},
               {"workload", WorkloadToJson(workload)},
               {"recommended", EstimateToJson(advice.recommended)},
               {"bill", BillAsJson(BillFor(catalogue, workload, advice))},
               {"meets_limits", advice.meets_limits},
               {"reasons", advice.reasons},
               {"resize", advice.resize ? Json(*advice.resize) : Json()},
               {"resize_hint", advice.resize ? Json(advice.resize_hint) : Json()},
               {"calibrated", workload.calibration.has_value()}};
  for (const advise::Estimate& estimate : advice.estimates) {
    json["estimates"].push_back(EstimateToJson(estimate));
  }
  return json;
}

Outcome ListMachines(const advise::Catalogue& catalogue) {
  Json json = {{"catalogue_date", catalogue.date}};
  std::vector<Row> rows = {{"--accelerator", "machine type", "vCPUs", "USD/hour", "regions"}};
  for (const advise::Family& family : catalogue.families) {
    for (const advise::Machine& machine : family.machines) {
      json["machines"].emplace_back(MachineToJson(machine))["regions"] = machine.regions;
      rows.push_back(
          {machine.name, machine.machine_type, std::to_string(machine.vcpus),
           fmt::format("{}{:.2f}", machine.price_listed ? "" : "~", machine.usd_per_hour),
           fmt::format("{}", fmt::join(machine.regions, " "))});
    }
  }
  return {json, fmt::format("{}\nPrices of {}; ~ marks a derived one.\n", Table(rows, "llrrl"),
                            catalogue.date)};
}

Outcome ShowAccuracy(const std::vector<advise::HeldOutFigure>& figures) {
  const double median = MedianAbsoluteError(figures);
  Json json = {{"median_error", median}};
  std::vector<Row> rows = {{"left out", "source", "published", "predicted", "range", "error"}};
  int within = 0;
  for (const auto& [figure, predicted, error] : figures) {
    const double published = figure.images_per_second;
    if (predicted.low <= published && published <= predicted.high) ++within;
    json["figures"].push_back({{"family", figure.family},
                               {"devices", figure.devices},
                               {"source", figure.source},
                               {"published", published},
                               {"predicted", RangeToJson(predicted)},
                               {"error", error}});
    rows.push_back({fmt::format("{}:{}", figure.family, figure.devices), figure.source,
                    fmt::format("{:.0f}", published), fmt::format("{:.0f}", predicted.typical),
                    FormatRange(predicted), fmt::format("{:+.0f}%", 100 * error)});
  }
  return {json, fmt::format("{}\nMedian error {:.1f}%; {} of {} figures lie within their range.\n",
                            Table(rows, "llrrrr"), 100 * median, within, figures.size())};
}

class AdviseCommand final : public Command {
 public:
  AdviseCommand() {
    using options::Text, options::TypedPath, options::ValueType, options::WholeNumber;
    options::OptionList& list = options();
    AddPath("DATASET", dataset_, "A packed dataset").required = false;
    list.Heading("Without a dataset");
    list.Add("images", images_, ValueType<std::uint64_t>{"N", "int | str", ParseImageCount},
             "How many training images there are, such as 2M");
    list.Add("image_size", image_size_,
             ValueType<image::Size>{"WxH", "str | tuple[int, int]", ParseImageSize},
             "Their usual width and height, such as 4000x3000");
    list.Heading("The job");
    list.Add("model", train_.model, Text("NAME"),
             "The model to train (default: the one that train would choose)");
    list.Add("gflops", gflops_, Amount("X", {}, "4.1"),
             "The cost of a model that is not in the catalogue, in billions of multiply-adds for "
             "one image");
    list.Add("recipe", recipe_, options::Choice({"imagenet"}),
             "Estimate the standard ResNet-50 v1.5 training from scratch");
    list.Add("size", train_.size, run::InputSizeValue(1),
             "The model's input size in pixels (default: chosen with the model)");
    list.Add("epochs", train_.epochs, WholeNumber(1, 1'000'000),
             "Passes over the training images (default: chosen with the model)");
    list.Add("batch_size", train_.batch_size, WholeNumber(1, 1'000'000),
             "Images in a batch, over all devices (default: chosen for each machine)");
    list.Add("backend", backend_, options::Choice({"auto", "tensorflow", "jax"}),
             "The framework that trains; tensorflow rules out the newest TPUs");
    list.Add("spot", spot_, "Estimate for Spot machines, which cost less and may be taken back");
    list.Add("deadline", deadline_, options::Duration(kHour, 1e-3, 1e12 * kHour),
             "Recommend the cheapest machine that finishes in this time, such as 90m, 8h or 2d");
    list.Add("budget", budget_, Amount("USD", {{"$", 1}, {"usd", 1}, {"k", 1e3}}, "200"),
             "Recommend the fastest machine that costs no more than this");
    list.Add("region", region_, Text("REGION"), "Consider only the machines in this region");
    list.Add("project", project_, Text("ID"),
             "The project to put in the submit command that is printed");
    list.Add("output", output_, Text("OUTPUT"), "The output path to put in that command");
    list.Heading("Machines and prices");
    list.Add(
        "calibrate", calibrate_, TypedPath("FILE"),
        "Correct the estimates by a finished run: its metrics.json, or what train --json printed");
    list.Add("ran_on", ran_on_, Text("ACCELERATOR"),
             "The machine of the run given to --calibrate, such as v100:1");
    list.Add("catalogue", catalogue_, TypedPath("FILE"),
             "Your own machines, prices and figures (default: $SHARDLINE_CATALOGUE, or built in)");
    list.Add("all", all_, "Show a table of every machine");
    list.Add("list", list_, "List the --accelerator values, prices and regions");
    list.Add("accuracy", accuracy_, "Show how well the estimates match published speeds");
    list.Add("print_catalogue", print_catalogue_, "Print the built-in catalogue");
  }

  Outcome Run(const Context& context) override {
    if (!ran_on_.empty() && !calibrate_) {
      throw Error(ErrorKind::kUsage, "--ran-on needs --calibrate");
    }
    if (print_catalogue_) {
      const std::string text(advise::BuiltInCatalogue());
      return {ParseJson(text, "the built-in catalogue"), text};
    }
    const advise::Catalogue catalogue = advise::LoadCatalogue(catalogue_);
    if (list_) return ListMachines(catalogue);
    if (accuracy_) return ShowAccuracy(LeaveOneOut(catalogue));
    return Recommend(context.storage, catalogue);
  }

 private:
  static constexpr double kHour = 3600;

  Outcome Recommend(storage::Storage& storage, const advise::Catalogue& catalogue) const {
    advise::Workload workload = WithTraining(Images(storage));
    if (calibrate_) workload.calibration = Calibration(storage, catalogue, workload);
    const advise::Advice advice = Advise(catalogue, workload);
    Outcome outcome{AdviceAsJson(catalogue, workload, advice),
                    AdviceAsText(catalogue, workload, advice, all_)};
    if (!dataset_.empty() && storage::Scheme(dataset_).empty()) {
      outcome.text +=
          "- Vertex AI reads only buckets. Copy the dataset to one, and name that below.\n";
    }
    const std::string submit = SubmitLine(workload, advice.recommended);
    outcome.json["submit"] = submit;
    outcome.text += fmt::format("\n{}\n", submit);
    return outcome;
  }

  advise::Workload Images(storage::Storage& storage) const {
    if (dataset_.empty() && images_ && image_size_) {
      return {.images = *images_,
              .image_width = image_size_->width,
              .image_height = image_size_->height};
    }
    if (dataset_.empty() || images_ || image_size_) {
      throw Error(ErrorKind::kUsage,
                  "give either a DATASET, or both --images N and --image-size WxH");
    }
    return advise::WorkloadOf(dataset::Open(storage, dataset_).manifest);
  }

  run::TrainOptions Resolved(const advise::Workload& images) const {
    if (!recipe_.empty() || !run::IsAuto(train_)) return run::WithRecipe(train_, recipe_);
    const run::Facts facts = run::FactsOf({.kind = advise::Kind::kGpu}, images);
    return run::WithRecipe(run::ChooseModel(train_, facts).options, "");
  }

  advise::Workload WithTraining(advise::Workload workload) const {
    const run::TrainOptions resolved = Resolved(workload);
    workload.model = resolved.model;
    workload.size = resolved.size.EquivalentSide();
    workload.epochs = resolved.epochs;
    workload.batch_size = train_.batch_size;
    workload.region = AsciiLower(TrimSpace(region_));
    workload.gflops = gflops_;
    workload.tensorflow_only = backend_ == "tensorflow";
    workload.spot = spot_;
    workload.budget_usd = budget_;
    if (deadline_) workload.deadline_hours = *deadline_ / kHour;
    return workload;
  }

  advise::Calibration Calibration(storage::Storage& storage, const advise::Catalogue& catalogue,
                                  const advise::Workload& workload) const {
    const run::FinishedRun finished = run::ReadFinishedRun(storage, *calibrate_);
    if (ran_on_.empty() && !finished.on_cpu) {
      throw Error(ErrorKind::kUsage, "{} does not name its machine. Add one, as in --ran-on v100:1",
                  Printable(*calibrate_));
    }
    const std::string accelerator = ran_on_.empty() ? "cpu" : ran_on_;
    return Calibrate(catalogue, workload, finished, advise::Resolve(catalogue, accelerator, 1, ""));
  }

  std::string SubmitLine(const advise::Workload& workload, const advise::Estimate& chosen) const {
    const advise::Machine& machine = chosen.machine;
    std::string region = workload.region;
    if (region.empty()) region = machine.regions.empty() ? "us-central1" : machine.regions.front();
    std::vector<std::string> words = {
        "submit", dataset_.empty() ? "gs://BUCKET/dataset" : storage::Canonical(dataset_), output_};
    const auto add = [&](const char* flag, const std::string& value) {
      if (!value.empty()) words.insert(words.end(), {flag, value});
    };
    add("--project", project_);
    add("--region", region);
    add("--accelerator", machine.name);
    if (machine.workers > 1) add("--workers", std::to_string(machine.workers));
    if (spot_) words.emplace_back("--spot");
    add("--backend", backend_);
    if (workload.tensorflow_only && machine.pod) add("--image", "IMAGE");
    add("--recipe", recipe_);
    add("--model", workload.model);
    if (advise::KindOfModel(workload.model) == advise::ModelKind::kFunction)
      add("--package", "DIR");
    add("--size", Resolved(workload).size.ToText());
    add("--epochs", std::to_string(workload.epochs));
    add("--batch-size", std::to_string(chosen.batch_size));
    add("--catalogue", catalogue_);
    return AsShellLine(words);
  }

  std::string dataset_;
  std::optional<std::uint64_t> images_;
  std::optional<image::Size> image_size_;
  run::TrainOptions train_;
  std::string recipe_;
  std::string backend_;
  std::optional<double> gflops_;
  std::optional<double> deadline_;  // Seconds.
  std::optional<double> budget_;
  std::string region_;
  std::string project_ = "PROJECT";
  std::string output_ = "gs://BUCKET/output";
  std::optional<std::string> calibrate_;
  std::string ran_on_;
  std::string catalogue_;
  bool spot_ = false;
  bool all_ = false;
  bool list_ = false;
  bool accuracy_ = false;
  bool print_catalogue_ = false;
};

}  // namespace

CommandInfo AdviseInfo() {
  return {.name = "advise",
          .heading = kCloudCommands,
          .summary = "Estimate the time and cost of training, and recommend a machine",
          .example = "shardline advise dataset/ --model resnet50 --epochs 30 --deadline 8h",
          .common = {"model", "epochs", "size", "deadline", "budget", "region"},
          .make = Make<AdviseCommand>};
}

}  // namespace shardline::commands
