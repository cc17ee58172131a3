#include "shardline/dataset/dataset.h"
#include "shardline/job/commands/commands.h"
#include "shardline/job/training/train_job.h"
#include "shardline/storage/paths/path.h"

namespace shardline::job {
namespace {

class TrainCommand final : public Command {
 public:
  TrainCommand() {
    AddPath("DATASET", job_.dataset, "A packed dataset");
    AddPath("OUTPUT", job_.output,
            "A folder or gs:// path for the model. An unfinished run there resumes");
    options().Add("dry_run", dry_run_, "Print the job description as JSON, and train nothing");
    options().Add("compile_for", compile_for_, options::Text("ACCELERATOR"),
                  "Only check that training would compile and fit on this TPU, such as tpu-v5e:16");
    job_.Declare(options());
  }

  Outcome Run(const Context& context) override {
    std::string reason;
    const Json description =
        compile_for_.empty() ? ForTraining(context, reason) : ForCompiling(context, reason);
    if (!reason.empty()) context.progress.Note("The model is chosen because " + reason);
    if (dry_run_) return {description, PrettyJson(description)};
    if (compile_for_.empty()) RunAt(storage::Canonical(job_.output)).RequireOurs(context.storage);
    return HandOver(description);
  }

 private:
  Json ForTraining(const Context& context, std::string& reason) const {
    const Runtime& runtime = job_.runtime;
    // TensorFlow's coordinator of a Pod may have no engine to choose a model with.
    const bool coordinates =
        !runtime.tpu.empty() && runtime.tpu != "local" && runtime.backend != "jax";
    return DescribeTraining(context, coordinates ? Resolve(context.storage, job_,
                                                           {advise::Kind::kTpu}, !dry_run_, reason)
                                                 : Resolve(context.storage, job_));
  }

  Json ForCompiling(const Context& context, std::string& reason) {
    const advise::Catalogue catalogue = advise::LoadCatalogue("");
    const advise::Machine machine = advise::Resolve(catalogue, compile_for_, 1, "");
    if (machine.kind != advise::Kind::kTpu || job_.runtime.backend == "tensorflow") {
      throw Error(ErrorKind::kUsage,
                  "--compile-for takes a TPU, such as tpu-v5e:16, and compiles with JAX. For other "
                  "hardware, `shardline advise` estimates the memory");
    }
    job_.runtime.backend = "jax";
    Circumstances circumstances = CircumstancesOf(
        machine.kind, advise::WorkloadOf(dataset::Open(context.storage, job_.dataset).manifest));
    circumstances.on_jax = true;
    TrainJob job = Resolve(context.storage, job_, circumstances, false, reason);
    FitBatchSize(machine, job);
    Json description = DescribeTraining(context, std::move(job));
    description["compile_for"] = advise::MachineToJson(machine);
    description["compile_for"]["memory_gb"] = FamilyNamed(catalogue, machine.family).memory_gb;
    return description;
  }

  TrainJob job_;
  bool dry_run_ = false;
  std::string compile_for_;
};

}  // namespace

CommandInfo TrainInfo() {
  return {
      .name = "train",
      .heading = kModelCommands,
      .summary = "Train a classifier on a dataset",
      .example =
          "shardline train ds/ out/\n"
          "  shardline train ds/ out/ --model hf://timm/resnet18.a1_in1k --epochs 5",
      .common = {"model", "epochs", "size", "batch_size", "learning_rate", "weights", "restart"},
      .make = Make<TrainCommand>};
}

}  // namespace shardline::job
