#include "shardline/job/cloud/training_plan.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "shardline/advise/advise.h"
#include "shardline/run/folder.h"
#include "shardline/storage/gcs/auth/subprocess.h"

namespace shardline::job {
namespace {

constexpr double kHour = 3600;
constexpr double kVertexTimeLimit = 7 * 24 * kHour;

advise::Workload WithTraining(advise::Workload workload, const TrainingPlan& plan) {
  const run::TrainOptions& options = plan.train.options;
  workload.model = options.model;
  workload.size = options.size.EquivalentSide();
  workload.epochs = std::max(options.epochs, 1);
  workload.images = std::llround(std::ceil(static_cast<double>(workload.images) * options.subset));
  workload.batch_size = options.batch_size;
  workload.region = plan.vertex.place.region;
  const run::Runtime& runtime = plan.train.runtime;
  workload.tensorflow_only =
      runtime.backend == "tensorflow" || (runtime.backend == "auto" && !plan.vertex.image.empty());
  workload.tf_engine = runtime.engine == "tf";
  workload.spot = plan.vertex.spot;
  workload.flex_start = plan.vertex.flex_start;
  return workload;
}

// Sets the machine, and returns the batch size that suits it.
int ChooseMachine(const advise::Catalogue& catalogue, advise::Workload workload,
                  TrainingPlan& plan) {
  if (plan.vertex.workers != 0) {
    throw Error(ErrorKind::kUsage, "--workers needs a named --accelerator, such as v100:8");
  }
  if (!plan.vertex.reservation.empty()) {
    throw Error(ErrorKind::kUsage, "--reservation needs the --accelerator that it holds");
  }
  if (!advise::KnowsModel(catalogue, workload.model)) {
    throw Error(ErrorKind::kUsage,
                "the cost of {} is unknown, so no machine can be chosen for it. Name an "
                "--accelerator; `shardline advise --gflops` compares them",
                Printable(workload.model));
  }
  const advise::Advice advice = advise::Advise(catalogue, workload);
  plan.machine = advice.recommended.machine;
  plan.reasons = advice.reasons;
  return advice.recommended.batch_size;
}

// A job runs the Python that launches it. One that does not answer is reported when it is started.
bool PythonLacksTensorFlowForTpus() {
  constexpr std::uint64_t kLastMinorVersion = 12;  // As in vertex/spec/container.py.
  const auto answer = storage::gcs::RunProgram(
      {Environment("SHARDLINE_PYTHON").value_or("python3"), "--version"}, {});
  if (!answer) return false;
  const auto parts = SplitText(answer->output, '.');  // "Python 3.13.1"
  return parts.size() > 1 && ParseUnsigned(parts[1]) > kLastMinorVersion;
}

// A Pod's hosts can run JAX from an ordinary container. An --image is taken to hold TensorFlow.
bool RunsOnJax(const advise::Machine& machine, const TrainingPlan& plan) {
  const std::string& backend = plan.train.runtime.backend;
  if (backend != "auto") return backend == "jax";
  if (!machine.runs_tensorflow) return true;
  if (machine.kind != advise::Kind::kTpu || !plan.vertex.image.empty()) return false;
  return machine.pod || PythonLacksTensorFlowForTpus();
}

void FitBackend(TrainingPlan& plan) {
  const advise::Machine& machine = plan.machine;
  run::Runtime& runtime = plan.train.runtime;
  if (RunsOnJax(machine, plan)) {
    runtime.backend = "jax";
  } else if (!machine.runs_tensorflow) {
    throw Error(ErrorKind::kUsage, "TensorFlow cannot drive {}. Leave out --backend", machine.name);
  } else if (machine.pod) {
    if (plan.vertex.image.empty()) {
      throw Error(ErrorKind::kUsage,
                  "TensorFlow on a Pod needs an --image, since its hosts start before anything can "
                  "be installed. Build docker/trainer.Dockerfile with --target pod, or leave out "
                  "--backend to use JAX");
    }
    run::RefuseNativeOnlyOptions(plan.train.options, "TensorFlow on a Pod");
  }
}

void FitRuntime(const advise::Machine& machine, bool spot, run::Runtime& runtime) {
  const auto refuse = [&](bool wrong, std::string_view flag) {
    if (!wrong) return;
    throw Error(ErrorKind::kUsage, "{} does not go with --accelerator {}. Leave it out", flag,
                machine.name);
  };
  const bool tpu = machine.kind == advise::Kind::kTpu;
  const std::string device = machine.kind == advise::Kind::kGpu ? "gpu" : (tpu ? "auto" : "cpu");
  refuse(!runtime.tpu.empty(), "--tpu");
  refuse(runtime.device != "auto" && runtime.device != device, "that --device");
  refuse(tpu && runtime.precision == "float16", "--precision float16");
  refuse(tpu && runtime.xla == "off", "--xla off");
  refuse(machine.pod && runtime.backend != "jax" && runtime.engine == "native", "--engine native");
  refuse(spot && !machine.spot_allowed, "--spot");
  runtime.device = device;  // A GPU that cannot be seen is an error, not a slow run.
  if (tpu) runtime.tpu = machine.pod ? "pod" : "local";
}

// Settles how the machines are obtained, and what quota that takes.
void FitProvisioning(TrainingPlan& plan) {
  VertexOptions& vertex = plan.vertex;
  const advise::Machine& machine = plan.machine;
  if (vertex.flex_start && machine.flex_start == advise::FlexStart::kRefused) {
    throw Error(ErrorKind::kUsage,
                "--flex-start is for the L4, A100 and later GPUs, not {}. Leave it out",
                machine.name);
  }
  if (!vertex.reservation.empty()) return;  // It was counted when it was made.
  vertex.flex_start |= !vertex.spot && machine.flex_start == advise::FlexStart::kDefault;
  if (vertex.flex_start && vertex.time_limit > kVertexTimeLimit) {
    throw Error(ErrorKind::kUsage, "Flex-start lends {} for 7 days at most. Lower --time-limit",
                machine.name);
  }
  plan.quota = QuotaUses(machine, vertex.place.region, vertex.spot || vertex.flex_start);
}

double LimitInHours(const VertexOptions& vertex) {
  return (vertex.time_limit > 0 ? vertex.time_limit : kVertexTimeLimit) / kHour;
}

// At the price on demand, since Spot's changes daily.
double MostUsd(const TrainingPlan& plan) {
  return std::ceil(100 * LimitInHours(plan.vertex) * plan.machine.usd_per_hour) / 100;
}

Json QuotaToJson(const std::vector<advise::QuotaUse>& uses) {
  Json json = Json::array();
  for (const advise::QuotaUse& use : uses) {
    json.push_back({{"metric", use.metric},
                    {"amount", use.amount},
                    {"default_limit", use.default_limit ? Json(*use.default_limit) : Json()}});
  }
  return json;
}

void CheckPaths(const run::Request& train) {
  RequireBucket(train.output, "OUTPUT");
  RequireBucket(train.dataset, "DATASET");
  if (train.dataset == train.output) {
    throw Error(ErrorKind::kUsage, "OUTPUT is the dataset itself, {}. Give it a folder of its own",
                Printable(train.dataset));
  }
  if (run::NamesEarlierRun(train.options.weights))
    RequireBucket(train.options.weights, "--weights");
}

std::string PlanAsText(const TrainingPlan& plan) {
  const run::TrainOptions& options = plan.train.options;
  const advise::Machine& machine = plan.machine;
  const std::string work = options.head_only ? "only its head" : Counted(options.epochs, "epoch");
  std::string text =
      PlanLine("train", fmt::format("{} at {} px, {} in batches of {}", Printable(options.model),
                                    options.size.ToText(), work, options.batch_size));
  if (!plan.train.reason.empty()) text += PlanLine("", "because " + plan.train.reason);
  if (plan.estimate) {
    text += PlanLine("", fmt::format("about {} hours, ${}", FormatRange(plan.estimate->hours),
                                     FormatRange(plan.estimate->usd)));
    if (!plan.estimate->fits) text += PlanLine("warning", "this batch may not fit in memory");
  }
  text +=
      PlanLine("", fmt::format("at most ${:.2f}: it is stopped after {:.3g} hours (--time-limit)",
                               MostUsd(plan), LimitInHours(plan.vertex)));
  text += PlanLine("machine",
                   fmt::format("{} ({}) in {}, ${:.2f} an hour{}", advise::Label(machine),
                               machine.machine_type, plan.vertex.place.region, machine.usd_per_hour,
                               plan.vertex.spot ? " before Spot's discount" : ""));
  if (plan.train.runtime.backend == "jax") text += PlanLine("", "on JAX");
  if (plan.vertex.flex_start) text += PlanLine("", "by Flex-start, which may wait a day for it");
  for (const std::string& reason : plan.reasons) text += PlanLine("", reason);
  return text + PlanLine("output", Printable(plan.train.output));
}

}  // namespace

TrainingPlan PlanTraining(storage::Storage& storage, const advise::Catalogue& catalogue,
                          const run::Request& train, const VertexOptions& vertex,
                          const std::optional<advise::Workload>& images,
                          const advise::Quota& quota) {
  const run::Request request = run::Checked(storage, train);
  TrainingPlan plan{{request}, vertex};
  Check(vertex);
  CheckPaths(request);
  if (images) run::FolderAt(request.output).RequireOurs(storage);
  const auto workload = [&] { return WithTraining(images.value_or(advise::Workload()), plan); };
  const auto facts_of = [&](const advise::Machine& machine) {
    run::Facts facts = run::FactsOf(machine, images.value_or(advise::Workload()));
    facts.on_jax = RunsOnJax(machine, plan);
    facts.offline = !images;
    return facts;
  };
  int best_batch_size = 0;
  if (vertex.ChoosesAccelerator()) {
    // Machines are compared on the model that a GPU would get.
    plan.train.options =
        run::ChooseOptions(storage, request, facts_of({.kind = advise::Kind::kGpu})).options;
    advise::Workload within = workload();
    within.batch_size = request.options.batch_size;
    within.quota = quota;
    best_batch_size = ChooseMachine(catalogue, within, plan);
    if (plan.machine.kind == advise::Kind::kCpu && run::IsAuto(request.options))
      best_batch_size = 0;
  } else {
    plan.machine = advise::Resolve(catalogue, vertex.accelerator, std::max(vertex.workers, 1),
                                   vertex.place.region);
  }
  run::Facts facts = facts_of(plan.machine);
  facts.best_batch_size = best_batch_size;
  plan.train = run::MakePlan(storage, request, facts);
  FitBackend(plan);
  FitRuntime(plan.machine, vertex.spot, plan.train.runtime);
  FitProvisioning(plan);
  if (images && advise::KnowsModel(catalogue, plan.train.options.model)) {
    plan.estimate = advise::EstimateOn(catalogue, workload(), plan.machine);
    run::FillIn(plan.vertex.time_limit, TimeLimitFor(plan.estimate->hours));
  }
  return plan;
}

double TimeLimitFor(advise::Range hours) {
  return std::clamp(std::ceil(3 * hours.high) * kHour, 2 * kHour, kVertexTimeLimit);
}

Json DescribePlan(const Context& context, std::string_view command, const TrainingPlan& plan,
                  const std::string& preface) {
  return Describe(context, command,
                  {{"train", run::PlanToJson(plan.train)},
                   {"cloud", VertexOptionsToJson(plan.vertex)},
                   {"machine", advise::MachineToJson(plan.machine)},
                   {"estimate", plan.estimate ? advise::EstimateToJson(*plan.estimate) : Json()},
                   {"quota", QuotaToJson(plan.quota)},
                   {"most_usd", MostUsd(plan)},
                   {"plan", preface + PlanAsText(plan)}});
}

std::string PlanLine(std::string_view title, std::string_view text) {
  return fmt::format("  {:<9} {}\n", title, text);
}

}  // namespace shardline::job
