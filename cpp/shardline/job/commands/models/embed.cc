#include "shardline/job/commands/commands.h"
#include "shardline/job/training/train_job.h"

namespace shardline::job {
namespace {

class EmbedCommand final : public Command {
 public:
  EmbedCommand() {
    AddPath("DATASET", job_.dataset, "A packed dataset");
    AddPath("FOLDER", job_.output,
            "A folder or gs:// path for the embeddings. Those already there are reused");
    options().Add("split", split_, options::Choice({"train", "validation", "test"}),
                  "Embed only this split (default: all)");
    job_.Declare(training_);
    for (const char* key : {"model", "weights", "size", "eval_crop", "batch_size", "device",
                            "precision", "xla", "threads", "outage"}) {
      options().Borrow(training_.At(key));
    }
  }

  Outcome Run(const Context& context) override {
    job_.options.head_only = true;
    Json description = DescribeTraining(context, Resolve(context.storage, job_));
    description.update({{"command", "embed"}, {"split", split_}});
    return HandOver(description);
  }

 private:
  TrainJob job_;
  options::OptionList training_;
  std::string split_;
};

}  // namespace

CommandInfo EmbedInfo() {
  return {.name = "embed",
          .heading = kModelCommands,
          .summary = "Write a pretrained model's embedding of each image in a dataset",
          .example = "shardline embed ds/ features/ --model hf://facebook/dinov2-small --size 224",
          .common = {"model", "size", "split"},
          .make = Make<EmbedCommand>};
}

}  // namespace shardline::job
