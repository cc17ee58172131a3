#include "cli/cloud_run.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <vector>

#include "cli/cloud_job.h"
#include "cli/python_job.h"
#include "cli/run_folders.h"
#include "shardline/pack/report.h"
#include "shardline/storage/open.h"
#include "shardline/storage/path.h"

namespace shardline::cli {
namespace {

// The run that a command starts or goes on with.
struct ChosenRun {
  RunFolder folder;
  pack::Plan plan;
  bool packed = false;
  std::string previous = {};  // The run before, when this one is new.
};

// The shorter side at which the evaluation crop, 7/8 of it, needs no enlarging.
int ResizeFor(int size) { return (size * 8 + 6) / 7; }

ChosenRun ChooseRun(const pack::Options& options, const RunFolder& latest, bool train_only) {
  const auto storage = storage::Open();
  const std::optional<pack::Plan> saved = latest.SavedPlan(*storage);
  const bool packed = latest.IsPacked(*storage) && !options.overwrite;
  if (train_only) {
    if (saved && packed) return {latest, *saved, true};
    throw Error(ErrorKind::kData, "{} is not packed yet. Run --stage pack first",
                Printable(latest.Dataset()));
  }
  const pack::Plan plan = PlanPacking(*storage, options);
  if (saved && saved->fingerprint == plan.fingerprint) return {latest, plan, packed};
  // A model whose dataset was deleted is an earlier run too.
  if (options.overwrite || !(saved || latest.IsTrained(*storage))) return {latest, plan};
  return {latest.Next(), plan, false, latest.Path()};
}

// From the listing alone, so that a run started again chooses the same machine and batch.
advise::Workload WorkloadOfListing(const advise::Catalogue& catalogue, const pack::Plan& plan) {
  const pack::Volume& train = plan.volumes[dataset::Split::kTrain];
  const double pixels = static_cast<double>(train.bytes) / static_cast<double>(train.images) /
                        catalogue.assumptions.jpeg_bytes_per_pixel;
  const int height = std::max(1, static_cast<int>(std::sqrt(pixels * 3 / 4)));
  const advise::Workload photos = {
      .images = train.images,
      .validation_images = plan.volumes[dataset::Split::kValidation].images,
      .image_width = height * 4 / 3,
      .image_height = height,
      .bytes = train.bytes};
  const int resize = plan.options.resize.value_or(0);
  return resize > 0 ? advise::Resized(catalogue, photos, resize) : photos;
}

std::string DescribePacking(const advise::Catalogue& catalogue, const ChosenRun& run,
                            const std::string& runner) {
  std::string text = fmt::format("Run {}", run.folder.number);
  if (!run.previous.empty()) {
    text += fmt::format(", as the source or how it is packed has changed since {}",
                        Printable(run.previous));
  }
  text += "\n";
  if (run.packed) return text + PlanLine("pack", "done already");

  pack::Volume all;
  for (const pack::Volume& split : run.plan.volumes.values) all.Add(split);
  const int resize = run.plan.options.resize.value_or(0);
  text += PlanLine("pack", fmt::format("{} ({}) in {}, --resize {}, --runner {}",
                                       Counted(all.images, "image"), FormatBytes(all.bytes),
                                       Counted(run.plan.classes.size(), "class", "classes"),
                                       resize > 0 ? std::to_string(resize) : "keep", runner));
  if (runner != "dataflow") return text;
  const auto estimate = advise::EstimatePacking(catalogue, all.images, all.bytes);
  return text + PlanLine("", fmt::format("about {} hours, ${}", advise::FormatRange(estimate.hours),
                                         advise::FormatRange(estimate.usd)));
}

// The command as typed or configured, for a pipeline's steps.
std::vector<std::string> ArgumentsForPipeline(const CLI::App& command) {
  const std::set<std::string> launchers_own = {
      "--config",  "--dry-run",      "--emit-pipeline", "--json",  "--no-wait",
      "--package", "--requirements", "--stage",         "--wheel", "--yes"};
  const std::set<std::string> refused = {"--catalogue", "--overwrite", "--restart"};
  std::vector<std::string> arguments;
  std::vector<std::string> positionals = {"--"};
  for (const CLI::Option* option : command.get_options()) {
    const std::string name = option->get_name();
    if (option->count() == 0 || launchers_own.contains(name)) continue;
    if (refused.contains(name)) {
      throw Error(ErrorKind::kUsage, "a pipeline cannot repeat {}. Leave it out", name);
    }
    for (const std::string& value : option->results()) {
      if (option->get_positional()) {
        positionals.push_back(value);
      } else {
        arguments.push_back(fmt::format("{}={}", name, value));
      }
    }
  }
  arguments.insert(arguments.end(), positionals.begin(), positionals.end());
  return arguments;
}

// Gives --project and the like to training, and leaves Beam only what it has a use for.
void ShareFlags(const CLI::App& command, CloudRunFlags& flags) {
  BeamFlags& beam = flags.beam;
  if (command.count("--runner") == 0) beam.runner = "dataflow";
  flags.cloud.project = beam.project;
  flags.cloud.region = beam.region;
  flags.cloud.no_wait = std::exchange(beam.no_wait, false);
  flags.cloud.wheel = beam.runner == "dataflow" ? beam.wheel : std::exchange(beam.wheel, "");
}

void PointAt(const RunFolder& folder, pack::Options& options, TrainFlags& train) {
  options.dataset = train.dataset = folder.Dataset();
  train.output = folder.Path();
}

// The options for packing into OUTPUT's first run, with `run.train` made to match.
pack::Options FirstRunOptions(RunFlags& run) {
  RequireBucket(run.train.output, "OUTPUT");
  const RunFolder first{storage::Canonical(run.train.output)};
  run.pack.dataset = first.Dataset();
  pack::Options options = PackOptions(run.pack);
  if (first.output.starts_with(storage::AsFolder(options.source.source)) ||
      first.output == options.source.source) {
    throw Error(ErrorKind::kUsage,
                "{} is inside the source, where its files would pass for a class. Put it elsewhere",
                Printable(first.output));
  }
  PointAt(first, options, run.train);
  run.train.seed = options.seed;
  run.train.restart |= options.overwrite;
  if (!options.resize) options.resize = ResizeFor(TrainJob(run.train).at("options").at("size"));
  return options;
}

}  // namespace

void AddCloudRunFlags(CLI::App& command, CloudRunFlags& flags) {
  AddBillingFlag(command);
  AddBeamFlags(command, flags.beam);
  command.get_option("--project")->description("Run in this Google Cloud project, not here");
  command.get_option("--runner")->description("What packs, with --project (default dataflow)");
  command.get_option("--no-wait")->description("Return once the training job has been accepted");
  AddCloudFlags(command, flags.cloud);
  command.add_flag("--yes,-y", flags.yes, "Do not ask before spending");
  command.add_option("--stage", flags.stage, "Only pack, or only train on what was packed last")
      ->check(CLI::IsMember({"pack", "train"}))
      ->group(kCloudHeading);
  command
      .add_option("--emit-pipeline", flags.pipeline,
                  "Write this run as a Vertex AI Pipelines definition, and start nothing")
      ->type_name("FILE")
      ->group(kCloudHeading);
}

void RefuseCloudFlags(const CLI::App& command, const CloudRunFlags& flags) {
  if (!flags.beam.passed_on.empty()) {
    throw Error(ErrorKind::kUsage,
                "unexpected argument '{}': run takes one source and one output. Beam's flags need "
                "--project",
                Printable(flags.beam.passed_on.front()));
  }
  for (const CLI::Option* option : command.get_options()) {
    const std::string name = option->get_name();
    const bool for_cloud = option->get_group() == kCloudHeading || name == "--project" ||
                           (name == "--runner" && flags.beam.runner != "local");
    if (!for_cloud || option->count() == 0) continue;
    throw Error(ErrorKind::kUsage, "{} needs a Google Cloud project: give --project ID", name);
  }
}

void RunInCloud(const CLI::App& command, RunFlags run, CloudRunFlags flags) {
  ShareFlags(command, flags);
  pack::Options options = FirstRunOptions(run);
  flags.cloud.dry_run = std::exchange(options.dry_run, false);
  const std::string root = run.train.output;
  const advise::Catalogue catalogue = advise::LoadCatalogue(flags.cloud.catalogue);

  // Wrong flags should not wait for a long listing. Until then, `auto` stands for a CPU.
  BeamJob(flags.beam, options);
  CloudFlags provisional = flags.cloud;
  if (ChoosesAccelerator(provisional)) provisional.accelerator = "cpu";
  TrainFlags anywhere = run.train;
  if (ChoosesAccelerator(flags.cloud)) anywhere.device = "auto";
  Json description = CloudJobToJson(PlanCloudJob(catalogue, anywhere, provisional, std::nullopt));
  if (!flags.pipeline.empty()) {
    RequireBucket(options.source.source, "A pipeline's SOURCE");
    description["file"] = JobPath(flags.pipeline);
    description["arguments"] = NamesToJson(ArgumentsForPipeline(command));
    HandToPython(DescribeJob("pipeline", description));
  }

  const RunFolder latest = LatestRun(*storage::Open(), root);
  PointAt(latest, options, run.train);
  const ChosenRun chosen = ChooseRun(options, latest, flags.stage == "train");
  PointAt(chosen.folder, options, run.train);
  if (options.reuse.empty()) options.reuse = chosen.folder.DatasetToReuse(*storage::Open());
  CloudJob job =
      PlanCloudJob(catalogue, run.train, flags.cloud, WorkloadOfListing(catalogue, chosen.plan));
  job.plan = DescribePacking(catalogue, chosen, flags.beam.runner) + job.plan;
  description = CloudJobToJson(job);
  Json listing = pack::ReportAsJson({.plan = chosen.plan});
  listing["dataset"] = EscapeBytes(options.dataset);
  description["run"] = {{"root", EscapeBytes(root)},
                        {"number", chosen.folder.number},
                        {"previous", EscapeBytes(chosen.previous)},
                        {"packed", chosen.packed},
                        {"listing", listing},
                        {"options", pack::OptionsToJson(options)},
                        {"beam_job", BeamJob(flags.beam, options).value_or(Json())},
                        {"stage", flags.stage},
                        {"yes", flags.yes}};
  HandToPython(DescribeJob("run", description));
}

}  // namespace shardline::cli
