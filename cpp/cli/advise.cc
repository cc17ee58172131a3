#include "shardline/advise/advise.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <initializer_list>
#include <memory>
#include <optional>
#include <utility>

#include "cli/command.h"
#include "cli/train_flags.h"
#include "shardline/advise/calibrate.h"
#include "shardline/advise/names.h"
#include "shardline/advise/tables.h"
#include "shardline/dataset/dataset.h"
#include "shardline/storage/open.h"
#include "shardline/storage/path.h"

namespace shardline::cli {
namespace {

struct AdviseFlags {
  std::string dataset;
  std::optional<std::string> images;
  std::optional<std::string> image_size;
  TrainFlags train;
  std::optional<std::string> gflops;
  std::optional<std::string> deadline;
  std::optional<std::string> budget;
  std::string region;
  std::string project = "PROJECT";
  std::string output = "gs://BUCKET/output";
  std::optional<std::string> calibrate;
  std::string ran_on;
  std::string catalogue;
  bool all = false;
  bool list = false;
  bool accuracy = false;
  bool print_catalogue = false;
};

using AmountUnits = std::initializer_list<std::pair<std::string_view, double>>;

// Drops the commas of 1,200,000, but leaves that of 1,5 to be refused.
std::string WithoutGrouping(std::string text) {
  for (std::size_t i = 1; i + 3 < text.size(); ++i) {
    const std::size_t end = std::min(text.find_first_not_of("0123456789", i + 1), text.size());
    if ((text[i] == ',' || text[i] == '_') && end == i + 4) text.erase(i, 1);
  }
  return text;
}

// A positive number as people type it: 1,200,000 or 1.2M, 90m or $50.
double ParseAmount(const char* flag, const std::string& typed, AmountUnits units,
                   const char* example) {
  const std::string text = WithoutGrouping(AsciiLower(TrimSpace(typed)));
  std::string_view number = text;
  double scale = 1;
  for (const auto& [unit, worth] : units) {
    if (unit == "$" && number.starts_with(unit)) number.remove_prefix(1);
    if (!number.ends_with(unit)) continue;
    number.remove_suffix(unit.size());
    scale = worth;
    break;
  }
  const double amount = scale * ParseDouble(TrimSpace(number)).value_or(0);
  if (amount >= 1e-6 && amount <= 1e12) return amount;
  throw Error(ErrorKind::kUsage, "{} {} is not a number above 0 and up to 1e12, such as {}", flag,
              Printable(typed), example);
}

advise::Workload UnpackedImages(const std::string& count, const std::string& size) {
  const double images =
      ParseAmount("--images", count, {{"k", 1e3}, {"m", 1e6}, {"b", 1e9}}, "50000 or 2M");
  if (images < 1 || std::abs(images - std::round(images)) > 1e-3) {
    throw Error(ErrorKind::kUsage, "--images {} is not a whole number", Printable(count));
  }
  std::string text = AsciiLower(size);
  constexpr std::string_view kTimes = "×";
  if (const auto at = text.find(kTimes); at != std::string::npos) {
    text.replace(at, kTimes.size(), "x");
  }
  const std::vector<std::string_view> sides = SplitText(text, 'x');
  const auto side = [&](std::size_t i) {
    const std::uint64_t pixels =
        sides.size() == 2 ? ParseUnsigned(TrimSpace(sides[i])).value_or(0) : 0;
    if (pixels >= 1 && pixels <= 65'535) return static_cast<int>(pixels);
    throw Error(ErrorKind::kUsage,
                "--image-size {} is not WxH, such as 4000x3000, up to 65535 each", Printable(size));
  };
  return {.images = static_cast<std::uint64_t>(std::llround(images)),
          .image_width = side(0),
          .image_height = side(1)};
}

advise::Workload ImagesToAdviseOn(const AdviseFlags& flags) {
  if (flags.dataset.empty() && flags.images && flags.image_size) {
    return UnpackedImages(*flags.images, *flags.image_size);
  }
  if (flags.dataset.empty() || flags.images || flags.image_size) {
    throw Error(ErrorKind::kUsage,
                "give either a DATASET, or both --images N and --image-size WxH");
  }
  return advise::WorkloadOf(dataset::Open(*storage::Open(), flags.dataset).manifest);
}

advise::Workload WorkloadToAdviseOn(const AdviseFlags& flags) {
  advise::Workload workload = ImagesToAdviseOn(flags);
  const Json options = TrainOptions(flags.train);
  workload.model = UnescapeBytes(options.at("model").get<std::string>());
  workload.size = options.at("size").get<int>();
  workload.epochs = options.at("epochs").get<int>();
  workload.batch_size = flags.train.batch_size;
  workload.region = AsciiLower(TrimSpace(flags.region));
  if (flags.gflops) workload.gflops = ParseAmount("--gflops", *flags.gflops, {}, "4.1");
  if (flags.budget) {
    workload.budget_usd =
        ParseAmount("--budget", *flags.budget, {{"$", 1}, {"usd", 1}, {"k", 1e3}}, "200");
  }
  if (flags.deadline) {
    const AmountUnits units = {{"hours", 1},      {"hour", 1},     {"h", 1},
                               {"days", 24},      {"day", 24},     {"d", 24},
                               {"min", 1.0 / 60}, {"m", 1.0 / 60}, {"minutes", 1.0 / 60}};
    workload.deadline_hours = ParseAmount("--deadline", *flags.deadline, units, "90m, 8h or 2d");
  }
  return workload;
}

advise::Calibration CalibrationFrom(const AdviseFlags& flags, const advise::Catalogue& catalogue,
                                    const advise::Workload& workload) {
  const advise::FinishedRun run = advise::ReadFinishedRun(*storage::Open(), *flags.calibrate);
  if (flags.ran_on.empty() && !run.on_cpu) {
    throw Error(ErrorKind::kUsage, "{} does not name its machine. Add one, as in --ran-on v100:1",
                Printable(*flags.calibrate));
  }
  const std::string accelerator = flags.ran_on.empty() ? "cpu" : flags.ran_on;
  return Calibrate(catalogue, workload, run, Resolve(catalogue, accelerator, 1, ""));
}

// One word for a POSIX shell, with nothing in it that a terminal would act on.
std::string AsShellWord(const std::string& word) {
  const auto is_plain = [](unsigned char c) {
    return c < 128 && (std::isalnum(c) != 0 ||
                       std::string_view("_-./:=@,+").find(c) != std::string_view::npos);
  };
  if (!word.empty() && std::ranges::all_of(word, is_plain)) return word;
  const bool printable = Printable(word) == word;
  std::string quoted = printable ? "'" : "$'";
  for (const char c : word) {
    if (printable) {
      quoted += c == '\'' ? std::string("'\\''") : std::string(1, c);
    } else {
      quoted +=
          is_plain(c) ? std::string(1, c) : fmt::format("\\x{:02x}", static_cast<unsigned char>(c));
    }
  }
  return quoted + "'";
}

std::string AdvisedSubmitLine(const AdviseFlags& flags, const advise::Workload& workload,
                              const advise::Estimate& chosen) {
  const advise::Machine& machine = chosen.machine;
  std::string region = workload.region;
  if (region.empty()) region = machine.regions.empty() ? "us-central1" : machine.regions.front();
  std::string line =
      fmt::format("shardline submit {} {}",
                  AsShellWord(flags.dataset.empty() ? "gs://BUCKET/dataset"
                                                    : storage::Canonical(flags.dataset)),
                  AsShellWord(flags.output));
  const auto add = [&](const char* flag, const std::string& value) {
    if (!value.empty()) line += fmt::format(" {} {}", flag, AsShellWord(value));
  };
  add("--project", flags.project);
  add("--region", region);
  add("--accelerator", machine.name);
  if (machine.workers > 1) add("--workers", std::to_string(machine.workers));
  add("--recipe", flags.train.recipe);
  add("--model", workload.model);
  if (advise::IsOwnModel(workload.model)) add("--package", "DIR");
  add("--size", std::to_string(workload.size));
  add("--epochs", std::to_string(workload.epochs));
  add("--batch-size", std::to_string(chosen.batch_size));
  add("--catalogue", flags.catalogue);
  return line;
}

void PrintAdvice(const AdviseFlags& flags, const advise::Catalogue& catalogue) {
  advise::Workload workload = WorkloadToAdviseOn(flags);
  if (flags.calibrate) workload.calibration = CalibrationFrom(flags, catalogue, workload);
  const advise::Advice advice = Advise(catalogue, workload);
  const std::string submit = AdvisedSubmitLine(flags, workload, advice.recommended);
  Json json = AdviceAsJson(catalogue, workload, advice);
  json["submit"] = submit;
  std::string text = AdviceAsText(catalogue, workload, advice, flags.all);
  if (!flags.dataset.empty() && storage::Scheme(flags.dataset).empty()) {
    text += "- Vertex AI reads only buckets. Copy the dataset to one, and name that below.\n";
  }
  PrintResult(json, fmt::format("{}\n{}\n", text, submit));
}

void RunAdvise(const AdviseFlags& flags) {
  if (flags.print_catalogue) {
    const std::string text(advise::BuiltInCatalogue());
    PrintResult(ParseJson(text, "the built-in catalogue"), text);
    return;
  }
  const advise::Catalogue catalogue = advise::LoadCatalogue(flags.catalogue);
  if (flags.list) {
    PrintResult(MachinesAsJson(catalogue), MachinesAsText(catalogue));
  } else if (flags.accuracy) {
    const std::vector<advise::HeldOutFigure> figures = LeaveOneOut(catalogue);
    PrintResult(AccuracyAsJson(figures), AccuracyAsText(figures));
  } else {
    PrintAdvice(flags, catalogue);
  }
}

}  // namespace

void AddAdvise(CLI::App& program) {
  const auto flags = std::make_shared<AdviseFlags>();
  CLI::App& command = AddCommand(
      program, "advise", "Estimate time and cost on Vertex AI's machines, and recommend one",
      "shardline advise dataset/ --model resnet50 --epochs 30 --deadline 8h",
      [flags] { RunAdvise(*flags); });
  const auto add = [&](const char* name, auto& value, const char* kind, const char* help) {
    return command.add_option(name, value, help)->type_name(kind);
  };
  const auto count = [&](const char* name, int& value, int high, const char* help) {
    add(name, value, "N", help)->check(CLI::Range(1, high).description(""));
  };
  command.add_option("DATASET", flags->dataset, "A packed dataset");
  add("--images", flags->images, "N", "In place of a DATASET: how many training images");
  add("--image-size", flags->image_size, "WxH", "In place of a DATASET: their usual size");
  add("--model", flags->train.model, "NAME", "As for train");
  add("--gflops", flags->gflops, "X",
      "For a preset or your own model: billions of multiply-adds an image, at --size");
  add("--recipe", flags->train.recipe, "imagenet", "As for train")
      ->check(CLI::IsMember({"imagenet"}).description(""));
  count("--size", flags->train.size, 4096, "As for train");
  count("--epochs", flags->train.epochs, 1'000'000, "As for train");
  count("--batch-size", flags->train.batch_size, 1'000'000,
        "Over all devices (default: chosen for each machine)");
  add("--deadline", flags->deadline, "TIME", "The cheapest that is done in 90m, 8h or 2d");
  add("--budget", flags->budget, "USD", "The fastest that costs no more");
  add("--region", flags->region, "REGION", "Only the machines offered there");
  add("--project", flags->project, "ID", "For the submit line");
  add("--output", flags->output, "OUTPUT", "For the submit line");
  CLI::Option* calibrate = add("--calibrate", flags->calibrate, "FILE",
                               "A finished run's metrics.json, or what train --json printed");
  add("--ran-on", flags->ran_on, "ACCELERATOR", "That run's machine")->needs(calibrate);
  add("--catalogue", flags->catalogue, "FILE",
      "Your own machines, prices and figures (default: $SHARDLINE_CATALOGUE, or built in)");
  command.add_flag("--all", flags->all, "Show every machine in the table");
  command.add_flag("--list", flags->list, "List the --accelerator values, prices and regions");
  command.add_flag("--accuracy", flags->accuracy, "Predict each published figure from the others");
  command.add_flag("--print-catalogue", flags->print_catalogue, "Print the built-in catalogue");
}

}  // namespace shardline::cli
