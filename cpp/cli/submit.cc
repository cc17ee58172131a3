#include <memory>
#include <optional>

#include "cli/cloud_job.h"
#include "cli/command.h"
#include "cli/python_job.h"
#include "shardline/dataset/dataset.h"
#include "shardline/storage/open.h"

namespace shardline::cli {
namespace {

struct SubmitFlags {
  TrainFlags train;
  CloudFlags cloud;
};

void Submit(const SubmitFlags& flags) {
  const advise::Catalogue catalogue = advise::LoadCatalogue(flags.cloud.catalogue);
  const auto plan = [&](const std::optional<advise::Workload>& images) {
    return CloudJobToJson(PlanCloudJob(catalogue, flags.train, flags.cloud, images));
  };
  // Wrong flags are refused, and a dry run is answered, before any request is made.
  if (!ChoosesAccelerator(flags.cloud)) {
    const Json job = plan(std::nullopt);
    if (flags.cloud.dry_run) HandToPython(DescribeJob("submit", job));
  }
  const dataset::Dataset dataset = dataset::Open(*storage::Open(), flags.train.dataset);
  HandToPython(DescribeJob("submit", plan(advise::WorkloadOf(dataset.manifest))));
}

}  // namespace

void AddSubmit(CLI::App& program) {
  const auto flags = std::make_shared<SubmitFlags>();
  CloudFlags& cloud = flags->cloud;
  CLI::App& command = AddCommand(program, "submit", "Train on Vertex AI",
                                 "shardline submit gs://photos/ds gs://photos/out --model resnet50 "
                                 "--accelerator v100:1 --project P --region us-central1",
                                 [flags] { Submit(*flags); });
  command.add_option("DATASET", flags->train.dataset, "What pack wrote, in a bucket")->required();
  command.add_option("OUTPUT", flags->train.output, "A gs:// prefix; a run there is resumed")
      ->required();
  AddPlaceFlags(command, cloud.project, cloud.region);
  command.add_flag("--dry-run", cloud.dry_run, "Print the CustomJob, and start nothing");
  command.add_flag("--no-wait", cloud.no_wait, "Return once Vertex AI has accepted the job");
  command.add_option("--wheel", cloud.wheel, "Shardline for the job (default: made from this one)")
      ->type_name("FILE");
  AddCloudFlags(command, cloud);
  command.get_option("--accelerator")->required();
  AddTrainFlags(command, flags->train);
}

}  // namespace shardline::cli
