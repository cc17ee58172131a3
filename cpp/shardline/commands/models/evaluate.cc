#include "shardline/commands/commands.h"
#include "shardline/commands/models/scored_images.h"

namespace shardline::commands {
namespace {

class EvaluateCommand final : public Command {
 public:
  EvaluateCommand() {
    AddPath("OUTPUT", output_, "The folder that train or run wrote");
    AddPath(
        "SOURCE", images_.path(),
        "A dataset, or anything that pack reads. Its classes are matched to the model's by name");
    options().Add(
        "split", split_, options::Choice({"train", "validation", "test"}),
        "The split to measure (default: validation and test, or train if there are neither)");
    options().Add("batch_size", batch_size_, options::WholeNumber(1, 1 << 20),
                  "Images in a batch (default 64)");
    options().Add(
        "by", by_, options::Text("COLUMN"),
        "Also give figures for each value of this column, which pack --keep-columns kept");
    options().Add("per_image", per_image_, options::Path("FILE"),
                  "Write every image's prediction to a .csv or .jsonl file");
    images_.Declare(options());
  }

  Outcome Run(const Context& context) override {
    Json description = Describe(context, "evaluate",
                                {{"output", TrainedModel(context, output_)},
                                 {"split", split_},
                                 {"batch_size", batch_size_}});
    if (!by_.empty()) description["by"] = EscapeBytes(by_);
    if (!per_image_.empty()) description["per_image"] = EscapeBytes(per_image_);
    images_.AddTo(description, context, NameFromJson(description.at("output")));
    return HandOver(description);
  }

 private:
  std::string output_;
  ScoredImages images_;
  std::string split_;
  std::string by_;
  std::string per_image_;
  int batch_size_ = 64;
};

}  // namespace

CommandInfo EvaluateInfo() {
  return {.name = "evaluate",
          .heading = kModelCommands,
          .summary = "Measure how well a trained model does on labelled images",
          .example = "shardline evaluate out/ held-out-photos/",
          .common = {"split", "per_image"},
          .make = Make<EvaluateCommand>};
}

}  // namespace shardline::commands
