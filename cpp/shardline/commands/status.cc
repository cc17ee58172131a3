#include "shardline/commands/cloud/vertex_options.h"
#include "shardline/commands/commands.h"
#include "shardline/run/folder.h"
#include "shardline/storage/paths/path.h"

namespace shardline::commands {
namespace {

// `status` and `cancel` name a job in the same ways.
class VertexJobCommand final : public Command {
 public:
  VertexJobCommand() {
    AddPath("JOB", job_,
            "The gs:// path that the job writes to, its full name, or its number with --project "
            "and --region");
    place_.Declare(options());
    options().Add("wait", wait_, "Wait until the job has ended");
  }

  Outcome Run(const Context& context) override {
    const std::string name = context.typed.at("command");
    Json job = {{"job", EscapeBytes(job_)}, {"wait", wait_}};
    if (ParseUnsigned(job_)) job["job"] = fmt::format("{}/customJobs/{}", place_.Parent(), job_);
    if (storage::Scheme(job_) != "gs") return HandOver(Describe(context, name, job));

    const run::Folder latest = run::LatestRun(context.storage, storage::Canonical(job_));
    job["job"] = EscapeBytes(latest.Path());
    // A run has no folder until its Dataflow job has listed the source.
    job["datasets"] = NamesToJson(
        {latest.Next().Path(run::Item::kDataset), latest.Path(run::Item::kDataset), latest.output});
    if (!place_.project.empty() && !place_.region.empty()) job["parent"] = place_.Parent();
    return HandOver(Describe(context, name, job));
  }

 private:
  std::string job_;
  Place place_;
  bool wait_ = false;
};

}  // namespace

CommandInfo StatusInfo() {
  return {.name = "status",
          .heading = kCloudCommands,
          .summary = "Show how a job on Vertex AI or Dataflow is going",
          .example = "shardline status gs://photos/out",
          .common = {"wait"},
          .make = Make<VertexJobCommand>};
}

CommandInfo CancelInfo() {
  return {.name = "cancel",
          .heading = kCloudCommands,
          .summary = "Stop a job on Vertex AI or Dataflow, and keep its checkpoints or shards",
          .example = "shardline cancel gs://photos/out",
          .common = {"wait"},
          .make = Make<VertexJobCommand>};
}

}  // namespace shardline::commands
