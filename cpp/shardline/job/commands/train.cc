#include "shardline/job/commands/commands.h"
#include "shardline/job/train_job.h"

namespace shardline::job {
namespace {

class TrainCommand final : public Command {
 public:
  TrainCommand() {
    AddPath("DATASET", job_.dataset, "What pack wrote");
    AddPath("OUTPUT", job_.output, "A folder or gs:// prefix; a run there is resumed");
    options().Add("dry_run", dry_run_, "Print the job for python -m shardline.job, and stop");
    job_.Declare(options());
  }

  Outcome Run(const Context& context) override {
    // A Pod's coordinator may have no engine to choose a model with.
    const bool for_pod = !job_.runtime.tpu.empty() && job_.runtime.tpu != "local";
    std::string reason;
    const Json description = DescribeTraining(
        context, for_pod ? Resolve(context.storage, job_, {advise::Kind::kTpu}, !dry_run_, reason)
                         : Resolve(context.storage, job_));
    if (!reason.empty()) context.progress.Note("The model is chosen because " + reason);
    if (dry_run_) return {description, PrettyJson(description)};
    return HandOver(description);
  }

 private:
  TrainJob job_;
  bool dry_run_ = false;
};

}  // namespace

CommandInfo TrainInfo() {
  return {"train", "Train a classifier on a dataset, and export it",
          "shardline train ds/ out/ --model hf://timm/resnet18.a1_in1k --epochs 5",
          Make<TrainCommand>};
}

}  // namespace shardline::job
