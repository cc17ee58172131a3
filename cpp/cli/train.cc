#include <memory>

#include "cli/command.h"
#include "cli/python_job.h"
#include "cli/train_flags.h"

namespace shardline::cli {
namespace {

void Train(const TrainFlags& flags, bool dry_run) {
  const Json job = TrainJob(flags);
  if (!dry_run) HandToPython(job);
  PrintResult(job, PrettyJson(job));
}

}  // namespace

void AddTrain(CLI::App& program) {
  auto flags = std::make_shared<TrainFlags>();
  auto dry_run = std::make_shared<bool>(false);
  CLI::App& command =
      AddCommand(program, "train", "Train a classifier on a dataset, and export it",
                 "shardline train ds/ out/ --model hf://timm/resnet18.a1_in1k --epochs 5",
                 [flags, dry_run] { Train(*flags, *dry_run); });
  command.add_option("DATASET", flags->dataset, "What pack wrote")->required();
  command.add_option("OUTPUT", flags->output, "A folder or gs:// prefix; a run there is resumed")
      ->required();
  command.add_flag("--dry-run", *dry_run, "Print the job for python -m shardline.job, and stop");
  AddTrainFlags(command, *flags);
}

}  // namespace shardline::cli
