#include "shardline/dataset/dataset.h"
#include "shardline/job/cloud/replan.h"
#include "shardline/job/commands/commands.h"

namespace shardline::job {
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
    const auto plan = [&](const std::optional<advise::Workload>& images) {
      return DescribePlan(context, "submit",
                          PlanTraining(context.storage, catalogue, train_, vertex_, images));
    };
    // Wrong options are refused, and a dry run is planned, before any request is made.
    if (!vertex_.ChoosesAccelerator()) {
      Json offline = plan(std::nullopt);
      if (vertex_.dry_run) return HandOver(std::move(offline));
    }
    const advise::Workload images =
        advise::WorkloadOf(dataset::Open(context.storage, train_.dataset).manifest);
    Json description = plan(images);
    AllowReplanning(description, options(), catalogue, train_, images);
    return HandOver(std::move(description));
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

}  // namespace shardline::job
