#include "shardline/commands/cloud/training_plan.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "shardline/advise/advise.h"
#include "shardline/run/folder.h"

namespace shardline::commands {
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

// A Pod's hosts can run JAX from an ordinary container. An --image is taken to hold TensorFlow.
bool RunsOnJax(const advise::Machine& machine, const run::Runtime& runtime,
               const VertexOptions& vertex, const CloudFacts& facts) {
  if (runtime.backend != "auto") return runtime.backend == "jax";
  if (!machine.runs_tensorflow) return true;
  if (machine.kind != advise::Kind::kTpu || !vertex.image.empty()) return false;
  return machine.pod || !facts.has_tensorflow_for_tpus;
}

// A GPU is named, so that one that cannot be seen is an error and not a slow run.
std::string DeviceOn(const advise::Machine& machine) {
  return machine.kind == advise::Kind::kTpu ? "auto" : KindName(machine.kind);
}

bool ComesByFlexStart(const advise::Machine& machine, const VertexOptions& vertex) {
  return vertex.flex_start || (machine.flex_start == advise::FlexStart::kDefault && !vertex.spot &&
                               vertex.reservation.empty());
}

std::vector<advise::QuotaUse> QuotaTakenBy(const advise::Machine& machine,
                                           const VertexOptions& vertex) {
  if (!vertex.reservation.empty()) return {};  // It was counted when it was made.
  return QuotaUses(machine, vertex.place.region, vertex.spot || ComesByFlexStart(machine, vertex));
}

void RequireChoice(const advise::Catalogue& catalogue, const std::string& model,
                   const VertexOptions& vertex) {
  if (vertex.workers != 0) {
    throw Error(ErrorKind::kUsage, "--workers needs a named --accelerator, such as v100:8");
  }
  if (!vertex.reservation.empty()) {
    throw Error(ErrorKind::kUsage, "--reservation needs the --accelerator that it holds");
  }
  if (!advise::KnowsModel(catalogue, model)) {
    throw Error(ErrorKind::kUsage,
                "the cost of {} is unknown, so no machine can be chosen for it. Name an "
                "--accelerator; `shardline advise --gflops` compares them",
                Printable(model));
  }
}

void RequireFit(const advise::Machine& machine, const run::Request& request,
                const VertexOptions& vertex) {
  const run::Runtime& runtime = request.runtime;
  const bool on_tensorflow = !RunsOnJax(machine, runtime, vertex, {});
  if (on_tensorflow && !machine.runs_tensorflow) {
    throw Error(ErrorKind::kUsage, "TensorFlow cannot drive {}. Leave out --backend", machine.name);
  }
  if (on_tensorflow && machine.pod) {
    if (vertex.image.empty()) {
      throw Error(ErrorKind::kUsage,
                  "TensorFlow on a Pod needs an --image, since its hosts start before anything can "
                  "be installed. Build docker/trainer.Dockerfile with --target pod, or leave out "
                  "--backend to use JAX");
    }
    run::RefuseNativeOnlyOptions(request.options, "TensorFlow on a Pod");
  }
  run::RequireDivisibleBatch(request.options.batch_size, machine.devices);

  const auto refuse = [&](bool wrong, std::string_view flag) {
    if (!wrong) return;
    throw Error(ErrorKind::kUsage, "{} does not go with --accelerator {}. Leave it out", flag,
                machine.name);
  };
  const bool tpu = machine.kind == advise::Kind::kTpu;
  refuse(!runtime.tpu.empty(), "--tpu");
  refuse(runtime.device != "auto" && runtime.device != DeviceOn(machine), "that --device");
  refuse(tpu && runtime.precision == "float16", "--precision float16");
  refuse(tpu && runtime.xla == "off", "--xla off");
  refuse(machine.pod && on_tensorflow && runtime.engine == "native", "--engine native");
  refuse(vertex.spot && !machine.spot_allowed, "--spot");
  if (vertex.flex_start && machine.flex_start == advise::FlexStart::kRefused) {
    throw Error(ErrorKind::kUsage,
                "--flex-start is for the L4, A100 and later GPUs, not {}. Leave it out",
                machine.name);
  }
  if (ComesByFlexStart(machine, vertex) && vertex.time_limit > kVertexTimeLimit) {
    throw Error(ErrorKind::kUsage, "Flex-start lends {} for 7 days at most. Lower --time-limit",
                machine.name);
  }
}

// Those of every machine that could be chosen.
std::set<std::string> MetricsIn(const advise::Catalogue& catalogue, const VertexOptions& vertex) {
  std::set<std::string> metrics;
  if (!vertex.ChoosesAccelerator()) return metrics;
  for (const advise::Family& family : catalogue.families) {
    for (const advise::Machine& machine : family.machines) {
      if (!OfferedIn(machine, vertex.place.region)) continue;
      for (const auto& use : QuotaTakenBy(machine, vertex)) metrics.insert(use.metric);
    }
  }
  return metrics;
}

double LimitInHours(const VertexOptions& vertex) {
  return (vertex.time_limit > 0 ? vertex.time_limit : kVertexTimeLimit) / kHour;
}

// At the price on demand, since Spot's changes daily.
double MostUsd(const TrainingPlan& plan) {
  const double hourly = plan.machine.usd_per_hour * MostPriceFactor(plan.vertex.place.region);
  return std::ceil(100 * LimitInHours(plan.vertex) * hourly) / 100;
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

CloudFacts CloudFacts::FromJson(const Json& json) {
  return {json.at("quota").get<advise::Quota>(), json.at("has_tensorflow_for_tpus").get<bool>(),
          json.value("can_train_here", false)};
}

run::Request CheckTraining(storage::Storage& storage, const advise::Catalogue& catalogue,
                           const run::Request& request, const VertexOptions& vertex) {
  run::Request checked = run::Checked(storage, request);
  const run::TrainOptions& options = checked.options;
  Check(vertex);
  RequireBucket(checked.output, "OUTPUT");
  RequireBucket(checked.dataset, "DATASET");
  if (run::NamesEarlierRun(options.weights)) RequireBucket(options.weights, "--weights");
  if (!options.teacher.empty()) {
    throw Error(ErrorKind::kUsage, "--teacher does not run on Vertex AI. Use `shardline train`");
  }
  if (vertex.ChoosesAccelerator()) {
    RequireChoice(catalogue, run::WithRecipe(options, checked.recipe).model, vertex);
  } else {
    RequireFit(MachineAskedFor(catalogue, vertex), checked, vertex);
  }
  return checked;
}

Outcome AskForFacts(const Context& context, std::string_view command,
                    const advise::Catalogue& catalogue, const VertexOptions& vertex) {
  return HandOver(Describe(context, command,
                           {{"arguments", context.arguments},
                            {"vertex", VertexOptionsToJson(vertex)},
                            {"metrics", MetricsIn(catalogue, vertex)}}));
}

advise::Machine MachineAskedFor(const advise::Catalogue& catalogue, const VertexOptions& vertex) {
  if (vertex.ChoosesAccelerator()) return {.kind = advise::Kind::kGpu};
  return advise::Resolve(catalogue, vertex.accelerator, std::max(vertex.workers, 1),
                         vertex.place.region);
}

TrainingPlan PlanTraining(storage::Storage& storage, const advise::Catalogue& catalogue,
                          const run::Request& train, const VertexOptions& vertex,
                          const std::optional<advise::Workload>& images, const CloudFacts& facts) {
  const run::Request request = CheckTraining(storage, catalogue, train, vertex);
  if (images) run::FolderAt(request.output).RequireOurs(storage);
  TrainingPlan plan{{request}, vertex, MachineAskedFor(catalogue, vertex)};
  advise::Machine& machine = plan.machine;
  int best_batch_size = 0;
  const auto workload = [&] { return WithTraining(images.value_or(advise::Workload()), plan); };
  const auto on_machine = [&] {
    run::Facts there = run::FactsOf(machine, images.value_or(advise::Workload()));
    there.on_jax = RunsOnJax(machine, request.runtime, vertex, facts);
    there.best_batch_size = best_batch_size;
    there.offline = !images;
    return there;
  };
  if (vertex.ChoosesAccelerator()) {
    // Machines are compared on the model that a GPU would get.
    plan.train.options = run::ChooseOptions(storage, request, on_machine()).options;
    RequireChoice(catalogue, plan.train.options.model, vertex);
    advise::Workload within = workload();
    within.batch_size = request.options.batch_size;
    within.quota = facts.quota;
    const advise::Advice advice = advise::Advise(catalogue, within);
    machine = advice.recommended.machine;
    plan.reasons = advice.reasons;
    plan.has_quota = advice.has_quota;
    if (machine.kind != advise::Kind::kCpu || !run::IsAuto(request.options)) {
      best_batch_size = advice.recommended.batch_size;
    }
    RequireFit(machine, request, vertex);
  }
  plan.train = run::MakePlan(storage, request, on_machine());
  run::Runtime& runtime = plan.train.runtime;
  if (on_machine().on_jax) runtime.backend = "jax";
  runtime.device = DeviceOn(machine);
  if (machine.kind == advise::Kind::kTpu) runtime.tpu = machine.pod ? "pod" : "local";
  plan.vertex.flex_start = ComesByFlexStart(machine, vertex);
  if (images && advise::KnowsModel(catalogue, plan.train.options.model)) {
    plan.estimate = advise::EstimateOn(catalogue, workload(), plan.machine);
    run::FillIn(plan.vertex.time_limit, TimeLimitFor(plan.estimate->hours));
  }
  if (images) {
    run::FillIn(plan.vertex.time_limit, 24 * kHour);
    plan.read_gb = static_cast<double>(images->bytes) / 1e9 * workload().epochs;
  }
  return plan;
}

double MostPriceFactor(const std::string& region) { return region == "us-central1" ? 1 : 1.6; }

double TimeLimitFor(advise::Range hours) {
  return std::clamp(std::ceil(3 * hours.high) * kHour, 2 * kHour, kVertexTimeLimit);
}

Json TrainingPlanToJson(const TrainingPlan& plan, const std::string& preface) {
  return {{"train", run::PlanToJson(plan.train)},
          {"vertex", VertexOptionsToJson(plan.vertex)},
          {"machine", advise::MachineToJson(plan.machine)},
          {"estimate", plan.estimate ? advise::EstimateToJson(*plan.estimate) : Json()},
          {"quota", QuotaToJson(QuotaTakenBy(plan.machine, plan.vertex))},
          {"has_quota", plan.has_quota},
          {"trains_here", false},
          {"read_gb", plan.read_gb},
          {"most_usd", MostUsd(plan)},
          {"summary", preface + PlanAsText(plan)}};
}

std::string PlanLine(std::string_view title, std::string_view text) {
  return fmt::format("  {:<9} {}\n", title, text);
}

}  // namespace shardline::commands
