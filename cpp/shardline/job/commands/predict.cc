#include "shardline/job/commands/commands.h"
#include "shardline/job/train_job.h"

namespace shardline::job {
namespace {

class PredictCommand final : public Command {
 public:
  PredictCommand() {
    AddPath("OUTPUT", output_, "What train wrote");
    AddPath("IMAGE", images_, "Files, folders or gs:// prefixes");
    options()
        .Add("format", format_, options::Choice({"text", "jsonl", "csv"}),
             "A line for each image (default text)")
        .python_type.clear();
    options().Add("top", top_, options::WholeNumber(1, 1 << 30),
                  "How many classes JSON lists for an image (default 5)");
  }

  Outcome Run(const Context& context) override {
    if (context.json && format_ != "text") {
      throw Error(ErrorKind::kUsage, "--json and --format {} contradict each other. Give only one",
                  format_);
    }
    return HandOver(Describe(context, "predict",
                             {{"output", JobPath(output_)},
                              {"images", NamesToJson(images_)},
                              {"format", format_},
                              {"top", top_}}));
  }

 private:
  std::string output_;
  std::vector<std::string> images_;
  std::string format_ = "text";
  int top_ = 5;
};

}  // namespace

CommandInfo PredictInfo() {
  return {"predict", "Classify images with a trained model",
          "shardline predict out/ photos/ --format csv > answers.csv", Make<PredictCommand>};
}

}  // namespace shardline::job
