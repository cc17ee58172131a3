#include "cli/run.h"

#include <cstdio>
#include <memory>

#include "cli/command.h"
#include "cli/python_job.h"
#include "shardline/storage/path.h"

namespace shardline::cli {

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
  CLI::App& command = AddCommand(program, "run", "Pack, then train",
                                 "shardline run photos/ out/ --model small --epochs 20",
                                 [flags] { PackAndTrain(*flags); });
  command.add_option("SOURCE", flags->pack.source.source, "Class folders or a label file")
      ->required();
  command.add_option("OUTPUT", flags->train.output, "For the dataset, the model and its metrics")
      ->required();
  AddRunFlags(command, *flags);
}

}  // namespace shardline::cli
