#include "cli/cloud_job.h"

#include <algorithm>

#include "shardline/advise/advise.h"
#include "shardline/base/error.h"
#include "shardline/base/text.h"

namespace shardline::cli {
namespace {

advise::Workload WithTraining(advise::Workload workload, const Json& options,
                              const CloudFlags& cloud) {
  workload.model = options.at("model");
  workload.size = options.at("size");
  workload.epochs = options.at("epochs");
  workload.batch_size = options.at("batch_size");
  workload.region = cloud.region;
  return workload;
}

// Sets the machine, and the batch size if that is open.
void ChooseMachine(const advise::Catalogue& catalogue, advise::Workload workload,
                   const CloudFlags& cloud, bool batch_given, CloudJob& job) {
  if (cloud.workers != 0) {
    throw Error(ErrorKind::kUsage, "--workers needs a named --accelerator, such as v100:8");
  }
  if (!advise::KnowsModel(catalogue, workload.model)) {
    throw Error(ErrorKind::kUsage,
                "the cost of {} is unknown, so no machine can be chosen for it. Name an "
                "--accelerator; `shardline advise --gflops` compares them",
                Printable(workload.model));
  }
  if (!batch_given) workload.batch_size = 0;
  const advise::Advice advice = advise::Advise(catalogue, workload);
  job.machine = advice.recommended.machine;
  job.train["options"]["batch_size"] = advice.recommended.batch_size;
  for (const std::string& reason : advice.reasons) job.plan += PlanLine("", reason);
}

// `train`'s default batch is meant for one device.
int BatchSizeOn(const advise::Machine& machine, int batch_size, bool given) {
  constexpr int kLeastShare = 32;
  const int share = (batch_size + machine.devices - 1) / machine.devices;
  if (!given) return std::max(share, kLeastShare) * machine.devices;
  if (share * machine.devices == batch_size) return batch_size;
  throw Error(ErrorKind::kUsage,
              "--batch-size {} cannot be divided among the {} devices of {}. Try {}", batch_size,
              machine.devices, advise::Label(machine), share * machine.devices);
}

void FitRuntime(const advise::Machine& machine, const CloudFlags& cloud, Json& runtime) {
  const auto refuse = [&](bool wrong, std::string_view flag) {
    if (!wrong) return;
    throw Error(ErrorKind::kUsage, "{} does not go with --accelerator {}. Leave it out", flag,
                machine.name);
  };
  const bool tpu = machine.kind == advise::Kind::kTpu;
  const std::string device = machine.kind == advise::Kind::kGpu ? "gpu" : (tpu ? "auto" : "cpu");
  refuse(!runtime["tpu"].get<std::string>().empty(), "--tpu");
  refuse(runtime["device"] != "auto" && runtime["device"] != device, "that --device");
  refuse(tpu && runtime["precision"] == "float16", "--precision float16");
  refuse(tpu && runtime["xla"] == "off", "--xla off");
  refuse(machine.pod && runtime["engine"] == "native", "--engine native");
  refuse(cloud.spot && !machine.spot_allowed, "--spot");
  runtime["device"] = device;  // A GPU that cannot be seen is an error, not a slow run.
  if (tpu) runtime["tpu"] = machine.pod ? "pod" : "local";
}

void CheckPaths(const Json& train) {
  const auto path = [](const Json& value) { return UnescapeBytes(value.get<std::string>()); };
  const std::string dataset = path(train.at("dataset"));
  const std::string output = path(train.at("output"));
  RequireBucket(output, "OUTPUT");
  RequireBucket(dataset, "DATASET");
  if (dataset == output) {
    throw Error(ErrorKind::kUsage, "OUTPUT is the dataset itself, {}. Give it a folder of its own",
                Printable(dataset));
  }
  const std::string weights = path(train.at("options").at("weights"));
  if (weights.find('/') != std::string::npos) RequireBucket(weights, "--weights");
}

std::string DescribeTraining(const CloudJob& job, const CloudFlags& cloud) {
  const Json& options = job.train.at("options");
  const advise::Machine& machine = job.machine;
  std::string text = PlanLine(
      "train",
      fmt::format("{} at {} px, {} in batches of {}",
                  Printable(options.at("model").get<std::string>()), options.at("size").get<int>(),
                  Counted(options.at("epochs"), "epoch"), options.at("batch_size").get<int>()));
  if (job.estimate) {
    text +=
        PlanLine("", fmt::format("about {} hours, ${}", advise::FormatRange(job.estimate->hours),
                                 advise::FormatRange(job.estimate->usd)));
    if (!job.estimate->fits) text += PlanLine("warning", "this batch may not fit in memory");
  }
  return text +
         PlanLine("machine", fmt::format("{} ({}) in {}, ${:.2f} an hour{}", advise::Label(machine),
                                         machine.machine_type, cloud.region, machine.usd_per_hour,
                                         cloud.spot ? " before Spot's discount" : ""));
}

}  // namespace

bool ChoosesAccelerator(const CloudFlags& flags) {
  return flags.accelerator.empty() || AsciiLower(flags.accelerator) == "auto";
}

CloudJob PlanCloudJob(const advise::Catalogue& catalogue, const TrainFlags& train,
                      const CloudFlags& cloud, const std::optional<advise::Workload>& images) {
  CloudJob job{.train = TrainJob(train), .cloud = CloudSettings(cloud)};
  CheckPaths(job.train);
  const bool batch_given = train.batch_size != 0;
  const auto workload = [&] {
    return WithTraining(images.value_or(advise::Workload()), job.train.at("options"), cloud);
  };
  if (ChoosesAccelerator(cloud)) {
    ChooseMachine(catalogue, workload(), cloud, batch_given, job);
  } else {
    job.machine =
        advise::Resolve(catalogue, cloud.accelerator, std::max(cloud.workers, 1), cloud.region);
    job.train["options"]["batch_size"] =
        BatchSizeOn(job.machine, workload().batch_size, batch_given);
  }
  FitRuntime(job.machine, cloud, job.train["runtime"]);
  if (images && advise::KnowsModel(catalogue, workload().model)) {
    job.estimate = advise::EstimateOn(catalogue, workload(), job.machine);
  }
  job.plan = DescribeTraining(job, cloud) + job.plan +
             PlanLine("output", Printable(job.train.at("output").get<std::string>()));
  return job;
}

Json CloudJobToJson(const CloudJob& job) {
  return {{"train", job.train},
          {"cloud", job.cloud},
          {"machine", advise::MachineToJson(job.machine)},
          {"estimate", job.estimate ? advise::EstimateToJson(*job.estimate) : Json()},
          {"plan", job.plan}};
}

std::string PlanLine(std::string_view title, std::string_view text) {
  return fmt::format("  {:<9} {}\n", title, text);
}

}  // namespace shardline::cli
