#include "shardline/job/commands/commands.h"
#include "shardline/job/train_job.h"

namespace shardline::job {
namespace {

class EvaluateCommand final : public Command {
 public:
  EvaluateCommand() {
    AddPath("OUTPUT", output_, "What train wrote");
    AddPath("DATASET", dataset_, "Its classes are matched by name");
    options().Add("split", split_, options::Choice({"train", "validation", "test"}),
                  "Default: validation and test, or train without them");
    options().Add("batch_size", batch_size_, options::WholeNumber(1, 1 << 20),
                  "Images a step (default 64)");
  }

  Outcome Run(const Context& context) override {
    return HandOver(Describe(context, "evaluate",
                             {{"output", JobPath(output_)},
                              {"dataset", JobPath(dataset_)},
                              {"split", split_},
                              {"batch_size", batch_size_}}));
  }

 private:
  std::string output_;
  std::string dataset_;
  std::string split_;
  int batch_size_ = 64;
};

}  // namespace

CommandInfo EvaluateInfo() {
  return {"evaluate", "Measure a trained model on a dataset",
          "shardline evaluate out/ ds/ --split test", Make<EvaluateCommand>};
}

}  // namespace shardline::job
