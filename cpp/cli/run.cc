#include "cli/run.h"

#include <cstdio>
#include <memory>

#include "cli/cloud_run.h"
#include "cli/command.h"
#include "cli/python_job.h"
#include "cli/run_folders.h"
#include "shardline/storage/open.h"
#include "shardline/storage/path.h"

namespace shardline::cli {
namespace {

// The latest run's folder, or a new one if that run has finished and its source has changed.
RunFolder LocalRunFolder(RunFlags flags) {
  const auto storage = storage::Open();
  RunFolder latest = LatestRun(*storage, storage::Canonical(flags.train.output));
  flags.pack.dataset = latest.Dataset();
  const pack::Options options = PackOptions(flags.pack);
  if (options.overwrite || !latest.IsTrained(*storage)) return latest;

  // Other options are more likely a slip, which pack will point out.
  const std::optional<pack::Plan> saved = latest.SavedPlan(*storage);
  if (!saved || pack::Recipe(saved->options) != pack::Recipe(options) ||
      saved->fingerprint == PlanPacking(*storage, options).fingerprint) {
    return latest;
  }
  fmt::print(stderr, "The source has changed since {}. The new run is in {}\n",
             Printable(latest.Path()), Printable(latest.Next().Path()));
  return latest.Next();
}

void RunHereOrInCloud(const CLI::App& command, RunFlags flags, const CloudRunFlags& cloud) {
  if (!cloud.beam.project.empty()) RunInCloud(command, flags, cloud);
  RefuseCloudFlags(command, cloud);
  const RunFolder folder = LocalRunFolder(flags);
  flags.train.output = folder.Path();
  if (const std::string earlier = folder.DatasetToReuse(*storage::Open()); !earlier.empty()) {
    flags.pack.given.emplace("reuse", EscapeBytes(earlier));
  }
  PackAndTrain(flags);
}

}  // namespace

void AddRunFlags(CLI::App& command, RunFlags& flags) {
  AddPackFlags(command, flags.pack);
  AddTrainFlags(command, flags.train);
}

void PackAndTrain(RunFlags flags) {
  flags.pack.dataset = storage::Join(storage::Canonical(flags.train.output), "dataset");
  const pack::Options options = PackOptions(flags.pack);
  flags.train.dataset = options.dataset;
  flags.train.seed = options.seed;
  flags.train.threads = options.threads;
  flags.train.restart |= options.overwrite;
  Json job = TrainJob(flags.train);  // A wrong flag should not wait for a long pack to end.

  const pack::Report report = PackHere(options);
  if (options.dry_run) return PrintResult(pack::ReportAsJson(report), pack::ReportAsText(report));
  std::fputs(pack::ReportAsText(report).c_str(), stderr);
  job["pack"] = pack::ReportAsJson(report);
  HandToPython(job);
}

void AddRun(CLI::App& program) {
  const auto flags = std::make_shared<RunFlags>();
  const auto cloud = std::make_shared<CloudRunFlags>();
  CLI::App& command = AddCommand(
      program, "run", "Pack, then train: here, or with --project on Dataflow and Vertex AI",
      "shardline run photos/ out/ --model small --epochs 20\n"
      "  shardline run gs://photos/raw gs://photos/out --project P --region R --model resnet50",
      [&program, flags, cloud] {
        RunHereOrInCloud(*program.get_subcommand("run"), *flags, *cloud);
      });
  command
      .add_option("SOURCE", flags->pack.source.source, "Class folders, a label file or TFRecords")
      ->required();
  command.add_option("OUTPUT", flags->train.output, "For the dataset, the model and its metrics")
      ->required();
  AddRunFlags(command, *flags);
  AddCloudRunFlags(command, *cloud);
}

}  // namespace shardline::cli
