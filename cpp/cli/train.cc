#include <memory>

#include "cli/command.h"
#include "cli/python_job.h"
#include "cli/train_flags.h"

namespace shardline::cli {

void AddTrain(CLI::App& program) {
  auto flags = std::make_shared<TrainFlags>();
  CLI::App& command =
      AddCommand(program, "train", "Train a classifier on a dataset, and export it",
                 "shardline train ds/ out/ --model hf://timm/resnet18.a1_in1k --epochs 5",
                 [flags] { HandToPython(TrainJob(*flags)); });
  command.add_option("DATASET", flags->dataset, "What pack wrote")->required();
  command.add_option("OUTPUT", flags->output, "A folder or gs:// prefix; a run there is resumed")
      ->required();
  AddTrainFlags(command, *flags);
}

}  // namespace shardline::cli
