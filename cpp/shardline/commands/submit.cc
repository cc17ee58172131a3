#include "shardline/commands/cloud/training_plan.h"
#include "shardline/commands/commands.h"
#include "shardline/dataset/dataset.h"

namespace shardline::commands {
namespace {

class SubmitCommand final : public Command {
 public:
  SubmitCommand() {
    AddPath("DATASET", train_.dataset, "A packed dataset in a bucket");
    AddPath("OUTPUT", train_.output, "A gs:// path for the model. An unfinished run there resumes");
    vertex_.Declare(options());
    options().At("accelerator").Required();
    train_.Declare(options());
  }

  Outcome Run(const Context& context) override {
    const advise::Catalogue catalogue = advise::LoadCatalogue(vertex_.catalogue);
    if (context.facts.is_null()) {
      CheckTraining(context.storage, catalogue, train_, vertex_);
      return AskForFacts(context, "submit", catalogue, vertex_);
    }
    std::optional<advise::Workload> images;  // A dry run on a named machine works offline.
    if (!vertex_.dry_run || vertex_.ChoosesAccelerator()) {
      images = advise::WorkloadOf(dataset::Open(context.storage, train_.dataset).manifest);
    }
    return {TrainingPlanToJson(PlanTraining(context.storage, catalogue, train_, vertex_, images,
                                            CloudFacts::FromJson(context.facts)))};
  }

 private:
  run::Request train_;
  VertexOptions vertex_;
};

}  // namespace

CommandInfo SubmitInfo() {
  return {.name = "submit",
          .heading = kCloudCommands,
          .summary = "Train on Vertex AI",
          .example =
              "shardline submit gs://b/ds gs://b/out --project PROJECT --region us-central1 "
              "--accelerator auto",
          .common = {"project", "region", "accelerator", "model", "epochs", "spot", "dry_run"},
          .make = Make<SubmitCommand>};
}

}  // namespace shardline::commands
