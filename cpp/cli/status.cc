// `status` and `cancel`, which name a job in the same ways.

#include <memory>

#include "cli/cloud_flags.h"
#include "cli/command.h"
#include "cli/python_job.h"
#include "cli/run_folders.h"
#include "shardline/storage/open.h"
#include "shardline/storage/path.h"

namespace shardline::cli {
namespace {

struct JobFlags {
  std::string job;
  std::string project;
  std::string region;
  bool wait = false;
};

// A full name, or the folder that records one.
std::string JobReference(const JobFlags& flags) {
  if (storage::Scheme(flags.job) == "gs") {
    return LatestRun(*storage::Open(), storage::Canonical(flags.job)).Path();
  }
  if (!ParseUnsigned(flags.job)) return flags.job;
  return fmt::format("{}/customJobs/{}", CloudParent(flags.project, flags.region), flags.job);
}

void AddJobCommand(CLI::App& program, const std::string& name, const std::string& summary) {
  const auto flags = std::make_shared<JobFlags>();
  CLI::App& command =
      AddCommand(program, name, summary, fmt::format("shardline {} gs://photos/out", name), [=] {
        const Json job = {{"job", EscapeBytes(JobReference(*flags))}, {"wait", flags->wait}};
        HandToPython(DescribeJob(name, job));
      });
  command
      .add_option("JOB", flags->job,
                  "Its OUTPUT, its full name, or its number with --project and --region")
      ->required();
  AddPlaceFlags(command, flags->project, flags->region);
  command.add_flag("--wait", flags->wait, "Follow the job until it has ended");
}

}  // namespace

void AddStatus(CLI::App& program) { AddJobCommand(program, "status", "Show a Vertex AI job"); }

void AddCancel(CLI::App& program) {
  AddJobCommand(program, "cancel", "Stop a Vertex AI job, keeping its checkpoints");
}

}  // namespace shardline::cli
