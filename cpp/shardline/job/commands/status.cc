#include "shardline/job/cloud/vertex_options.h"
#include "shardline/job/commands/commands.h"
#include "shardline/job/run_folder.h"
#include "shardline/storage/path.h"

namespace shardline::job {
namespace {

// `status` and `cancel` name a job in the same ways.
class VertexJobCommand : public Command {
 public:
  explicit VertexJobCommand(std::string_view name) : name_(name) {
    AddPath("JOB", job_, "Its OUTPUT, its full name, or its number with --project and --region");
    place_.Declare(options());
    options().Add("wait", wait_, "Follow the job until it has ended");
  }

  Outcome Run(const Context& context) override {
    const Json job = {{"job", EscapeBytes(Reference(context.storage))}, {"wait", wait_}};
    return HandOver(Describe(context, name_, job));
  }

 private:
  // A full name, or the folder that records one.
  std::string Reference(storage::Storage& storage) const {
    if (storage::Scheme(job_) == "gs") return LatestRun(storage, storage::Canonical(job_)).Path();
    return ParseUnsigned(job_) ? fmt::format("{}/customJobs/{}", place_.Parent(), job_) : job_;
  }

  std::string_view name_;
  std::string job_;
  Place place_;
  bool wait_ = false;
};

struct StatusCommand final : VertexJobCommand {
  StatusCommand() : VertexJobCommand("status") {}
};

struct CancelCommand final : VertexJobCommand {
  CancelCommand() : VertexJobCommand("cancel") {}
};

}  // namespace

CommandInfo StatusInfo() {
  return {"status", "Show a Vertex AI job", "shardline status gs://photos/out",
          Make<StatusCommand>};
}

CommandInfo CancelInfo() {
  return {"cancel", "Stop a Vertex AI job, keeping its checkpoints",
          "shardline cancel gs://photos/out", Make<CancelCommand>};
}

}  // namespace shardline::job
