#include <memory>
#include <string>

#include "cli/command.h"
#include "cli/python_job.h"
#include "cli/train_flags.h"

namespace shardline::cli {
namespace {

struct EvaluateFlags {
  std::string output;
  std::string dataset;
  std::string split;
  int batch_size = 64;
};

void RunEvaluate(const EvaluateFlags& flags) {
  HandToPython(DescribeJob("evaluate", {{"output", JobPath(flags.output)},
                                        {"dataset", JobPath(flags.dataset)},
                                        {"split", flags.split},
                                        {"batch_size", flags.batch_size}}));
}

}  // namespace

void AddEvaluate(CLI::App& program) {
  auto flags = std::make_shared<EvaluateFlags>();
  CLI::App& command =
      AddCommand(program, "evaluate", "Measure a trained model on a dataset",
                 "shardline evaluate out/ ds/ --split test", [flags] { RunEvaluate(*flags); });
  command.add_option("OUTPUT", flags->output, "What train wrote")->required();
  command.add_option("DATASET", flags->dataset, "Its classes are matched by name")->required();
  command
      .add_option("--split", flags->split, "Default: validation and test, or train without them")
      ->check(CLI::IsMember({"train", "validation", "test"}));
  command.add_option("--batch-size", flags->batch_size, "Images a step (default 64)")
      ->check(CLI::Range(1, 1 << 20));
}

}  // namespace shardline::cli
