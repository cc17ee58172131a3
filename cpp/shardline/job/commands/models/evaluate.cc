#include "shardline/job/commands/commands.h"
#include "shardline/job/training/train_job.h"

namespace shardline::job {
namespace {

class EvaluateCommand final : public Command {
 public:
  EvaluateCommand() {
    AddPath("OUTPUT", output_, "What train or run wrote");
    AddPath("DATASET", dataset_, "Its classes are matched by name");
    options().Add("split", split_, options::Choice({"train", "validation", "test"}),
                  "Default: validation and test, or train without them");
    options().Add("batch_size", batch_size_, options::WholeNumber(1, 1 << 20),
                  "Images a step (default 64)");
    options().Add("by", by_, options::Text("COLUMN"),
                  "Also give figures for each value of this kept column");
    options().Add("per_image", per_image_, options::Path("FILE"),
                  "Write every image's answer, as CSV or .jsonl");
  }

  Outcome Run(const Context& context) override {
    Json description = Describe(context, "evaluate",
                                {{"output", TrainedRun(context, output_)},
                                 {"dataset", JobPath(dataset_)},
                                 {"split", split_},
                                 {"batch_size", batch_size_}});
    if (!by_.empty()) description["by"] = EscapeBytes(by_);
    if (!per_image_.empty()) description["per_image"] = EscapeBytes(per_image_);
    return HandOver(description);
  }

 private:
  std::string output_;
  std::string dataset_;
  std::string split_;
  std::string by_;
  std::string per_image_;
  int batch_size_ = 64;
};

}  // namespace

CommandInfo EvaluateInfo() {
  return {"evaluate", "Measure a trained model on a dataset",
          "shardline evaluate out/ ds/ --split test", Make<EvaluateCommand>};
}

}  // namespace shardline::job
