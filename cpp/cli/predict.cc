#include <memory>
#include <string>
#include <vector>

#include "cli/command.h"
#include "cli/python_job.h"
#include "cli/train_flags.h"

namespace shardline::cli {
namespace {

struct PredictFlags {
  std::string output;
  std::vector<std::string> images;
  std::string format = "text";
  int top = 5;
};

void RunPredict(const PredictFlags& flags) {
  if (WantsJson() && flags.format != "text") {
    throw Error(ErrorKind::kUsage, "--json and --format {} contradict each other. Give only one",
                flags.format);
  }
  HandToPython(DescribeJob("predict", {{"output", JobPath(flags.output)},
                                       {"images", NamesToJson(flags.images)},
                                       {"format", flags.format},
                                       {"top", flags.top}}));
}

}  // namespace

void AddPredict(CLI::App& program) {
  auto flags = std::make_shared<PredictFlags>();
  CLI::App& command = AddCommand(program, "predict", "Classify images with a trained model",
                                 "shardline predict out/ photos/ --format csv > answers.csv",
                                 [flags] { RunPredict(*flags); });
  command.add_option("OUTPUT", flags->output, "What train wrote")->required();
  command.add_option("IMAGE", flags->images, "Files, folders or gs:// prefixes")
      ->required()
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  command.add_option("--format", flags->format, "A line for each image (default text)")
      ->check(CLI::IsMember({"text", "jsonl", "csv"}));
  command.add_option("--top", flags->top, "How many classes JSON lists for an image (default 5)")
      ->check(CLI::Range(1, 1 << 30));
}

}  // namespace shardline::cli
