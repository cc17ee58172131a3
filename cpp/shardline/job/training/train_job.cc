#include "shardline/job/training/train_job.h"

#include <algorithm>
#include <utility>

#include "shardline/advise/advise.h"
#include "shardline/advise/names.h"
#include "shardline/job/training/run_folder.h"
#include "shardline/storage/objects.h"
#include "shardline/storage/paths/path.h"

namespace shardline::job {
namespace {

// The values that options left out take.
struct Recipe {
  std::string model;
  std::string weights = "auto";
  int epochs = 0;
  int size = 0;
  int batch_size = 0;
  std::string augment = "light";
  std::string optimizer = "adamw";
  double label_smoothing = 0;
  std::optional<double> warmup_epochs = {};
};

Recipe RecipeFor(std::string_view name, const std::string& model) {
  if (name == "imagenet") {
    return {.model = "resnet50_v1.5",
            .weights = "none",
            .epochs = 90,
            .size = 224,
            .batch_size = 256,
            .augment = "imagenet",
            .optimizer = "sgd",
            .label_smoothing = 0.1,
            .warmup_epochs = 5};
  }
  if (model.empty() || model == "auto" || model == "small") {
    return {.model = "small", .epochs = 20, .size = 64, .batch_size = 32};
  }
  return {.model = model, .epochs = 10, .size = 224, .batch_size = 64};
}

// A run that starts from an earlier one takes its model and size, unless options say otherwise.
void InheritModel(storage::Storage& storage, const std::string& run, TrainOptions& options) {
  if (!IsAuto(options) && options.size != InputSize()) return;
  constexpr std::string_view kCard = "assets.extra/shardline.json";
  std::string path = storage::Join(storage::Join(run, "model"), kCard);
  if (!storage.Stat(path)) path = storage::Join(run, kCard);
  const std::optional<std::string> card = storage::ReadIfPresent(storage, path);
  if (!card) {
    throw Error(ErrorKind::kUsage,
                "{} holds no trained model. --weights takes pretrained, none, or the OUTPUT of a "
                "run that has finished",
                Printable(options.weights));
  }
  ReadJson(*card, Printable(path), [&](const Json& json) {
    if (IsAuto(options)) options.model = UnescapeBytes(json.at("model").get<std::string>());
    FillIn(options.size, InputSize::FromJson(json.at("size")));
  });
}

// Python would refuse it too, but only after a long pack, or on a machine that is being paid for.
void RefuseMistypedModel(storage::Storage& storage, const std::string& model) {
  const auto intended = model.empty() ? std::nullopt : advise::IntendedModel(model);
  if (!intended) return;
  if (storage.Stat(storage::Join(model, "config.json"))) return;  // A preset's folder.
  throw Error(ErrorKind::kUsage, "there is no model called {}. Did you mean {}? --model takes {}",
              Printable(model), *intended, kKindsOfModel);
}

void CheckSizes(const TrainOptions& options) {
  constexpr int kStridedFrom = 128;  // As networks.small has it.
  const auto strided = [](InputSize size) {
    return std::min(size.height, size.width) >= kStridedFrom;
  };
  if (options.model == "small" && options.train_size != InputSize() &&
      strided(options.train_size) != strided(options.size)) {
    throw Error(ErrorKind::kUsage,
                "small is another network from {0} px up. Keep --size and --train-size both under "
                "{0}, or neither",
                kStridedFrom);
  }
}

Choice Choose(storage::Storage& storage, const std::string& output, const TrainOptions& given,
              const Circumstances& circumstances) {
  const auto begun = output.empty() ? std::nullopt : BegunChoice(storage, output, given);
  return begun ? *begun : ChooseModel(given, circumstances);
}

}  // namespace

void TrainJob::Declare(options::OptionList& list) {
  options.Declare(list);
  list.Heading("Model");
  list.Add("recipe", recipe, options::Choice({"imagenet"}),
           "Train the standard ResNet-50 v1.5 from scratch. Other options override its settings");
  runtime.Declare(list);
}

TrainOptions WithRecipe(TrainOptions options, std::string_view recipe) {
  const Recipe usual = RecipeFor(recipe, options.model);
  if (IsAuto(options)) options.model = usual.model;
  FillIn(options.weights, usual.weights);
  FillIn(options.epochs, usual.epochs);
  if (options.head_only) options.epochs = 0;
  FillIn(options.eval_crop, "center");
  FillIn(options.size, InputSize{usual.size});
  FillIn(options.batch_size, usual.batch_size);
  FillIn(options.augment, usual.augment);
  FillIn(options.optimizer, usual.optimizer);
  FillIn(options.label_smoothing, usual.label_smoothing);
  FillIn(options.weight_decay, options.optimizer == "sgd" ? 1e-4 : 0.05);
  const double warmup = usual.warmup_epochs.value_or(std::min(5.0, options.epochs / 10.0));
  FillIn(options.warmup_epochs, std::min(warmup, options.epochs / 2.0));
  return options;
}

TrainJob Resolve(storage::Storage& storage, TrainJob job) {
  if (!IsAuto(job.options)) RefuseMistypedModel(storage, job.options.model);
  if (job.options.head_only && job.options.epochs > 0) {
    throw Error(ErrorKind::kUsage, "--head-only trains for no epochs. Leave out it or --epochs");
  }
  job.dataset = storage::Canonical(job.dataset);
  job.output = storage::Canonical(job.output);
  if (NamesEarlierRun(job.options.weights)) {
    const NamedRun run = RunNamedBy(storage, job.options.weights, job.output);
    job.inherits_model = IsAuto(job.options);
    InheritModel(storage, run.path, job.options);
    job.options.weights = storage::Canonical(job.options.weights);
    if (run.path != job.options.weights || !run.note.empty()) job.weights_run = run.path;
  }
  if (IsAuto(job.options) && job.recipe.empty()) job.undecided = job.options;
  job.default_batch = job.options.batch_size == 0;
  job.options = WithRecipe(std::move(job.options), job.recipe);
  if (job.undecided) job.options.model = "auto";
  CheckSizes(job.options);
  if (job.runtime.engine == "tf") RefuseNativeOnlyOptions(job.options, "this run");
  if (!job.runtime.tpu.empty() && job.runtime.device != "auto") {
    throw Error(ErrorKind::kUsage, "--tpu and --device {} contradict each other. Give only one",
                job.runtime.device);
  }
  if (job.runtime.backend == "jax" && job.runtime.xla == "off") {
    throw Error(ErrorKind::kUsage, "JAX always compiles with XLA. Leave out --xla off");
  }
  return job;
}

TrainJob Resolve(storage::Storage& storage, TrainJob job, const Circumstances& circumstances,
                 bool look_at_output, std::string& reason) {
  TrainJob resolved = Resolve(storage, job);
  if (!resolved.undecided) return resolved;
  const bool goes_on = look_at_output && !job.runtime.restart;
  Choice choice = Choose(storage, goes_on ? resolved.output : "", job.options, circumstances);
  job.options = std::move(choice.options);
  reason = std::move(choice.reason);
  TrainJob chosen = Resolve(storage, std::move(job));
  chosen.default_batch = resolved.default_batch;
  return chosen;
}

Json Decide(storage::Storage& storage, const Json& request) {
  const std::string device = request.at("device");
  Circumstances circumstances{.images = request.at("images"),
                              .shorter_side = request.at("shorter_side"),
                              .on_jax = request.at("backend") == "jax"};
  if (device != "CPU")
    circumstances.device = device == "TPU" ? advise::Kind::kTpu : advise::Kind::kGpu;
  const Choice choice = Choose(storage, UnescapeBytes(request.value("output", "")),
                               FromArguments(request.at("given")), circumstances);
  const TrainOptions options = WithRecipe(choice.options, "");
  CheckSizes(options);
  return {{"options", StoredValues(options)}, {"reason", choice.reason}};
}

void FitBatchSize(const advise::Machine& machine, TrainJob& job) {
  constexpr int kLeastPerDevice = 32;
  int& batch_size = job.options.batch_size;
  const int per_device = (batch_size + machine.devices - 1) / machine.devices;
  if (std::exchange(job.default_batch, false)) {
    batch_size = std::max(per_device, kLeastPerDevice) * machine.devices;
  } else if (per_device * machine.devices != batch_size) {
    throw Error(ErrorKind::kUsage,
                "--batch-size {} cannot be divided among the {} devices of {}. Try {}", batch_size,
                machine.devices, advise::Label(machine), per_device * machine.devices);
  }
}

Json DescribeTraining(const Context& context, TrainJob job) {
  Json description = Describe(context, "train",
                              {{"dataset", EscapeBytes(job.dataset)},
                               {"output", EscapeBytes(job.output)},
                               {"options", StoredValues(std::move(job.options))},
                               {"runtime", StoredValues(std::move(job.runtime))}});
  if (job.undecided) description["undecided"] = AsArguments(*job.undecided);
  if (job.inherits_model) description["inherits_model"] = true;
  if (job.default_batch) description["default_batch"] = true;
  if (!job.weights_run.empty()) description["weights_run"] = EscapeBytes(job.weights_run);
  if (!job.previous.empty()) description["previous"] = EscapeBytes(job.previous);
  if (job.audits) description["audits"] = true;
  return description;
}

void RefuseNativeOnlyOptions(const TrainOptions& options, std::string_view who) {
  const auto refuse = [&](bool given, std::string_view flag) {
    if (!given) return;
    throw Error(ErrorKind::kUsage,
                "{} needs the native loader, and {} would read with the tf engine. Leave it out, "
                "or train on other hardware with --engine native",
                flag, who);
  };
  refuse(options.policy != "none", "--policy");
  refuse(options.erase > 0, "--erase");
  refuse(options.sample != "none", "--sample");
}

bool NamesEarlierRun(const std::string& weights) {
  return !weights.empty() && weights != "auto" && weights != "pretrained" && weights != "none";
}

std::string JobPath(const std::string& path) { return EscapeBytes(storage::Canonical(path)); }

}  // namespace shardline::job
