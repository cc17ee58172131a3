#include "shardline/run/plan.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "shardline/advise/names.h"
#include "shardline/run/acceptance.h"
#include "shardline/storage/objects.h"
#include "shardline/storage/paths/path.h"

namespace shardline::run {
namespace {

void FillInForImagenet(TrainOptions& options) {
  if (IsAuto(options)) options.model = "resnet50_v1.5";
  FillIn(options.weights, "none");
  FillIn(options.epochs, 90);
  FillIn(options.size, InputSize{224});
  FillIn(options.batch_size, 256);
  FillIn(options.augment, "imagenet");
  FillIn(options.eval_crop, "center");
  FillIn(options.optimizer, "sgd");
  FillIn(options.label_smoothing, 0.1);
}

// A student is pretrained, and sees an image as its teacher does.
void CheckTeacher(storage::Storage& storage, const std::string& output, TrainOptions& options) {
  const NamedModel teacher = ModelNamedBy(storage, options.teacher, output);
  const std::optional<std::string> card = storage::ReadIfPresent(storage, teacher.Card());
  if (!card || teacher.path == FolderAt(output).Path(Item::kModel)) {
    throw Error(ErrorKind::kUsage,
                "--teacher {}: expected the OUTPUT of another run, which has finished",
                Printable(options.teacher));
  }
  if (options.head_only) {
    throw Error(ErrorKind::kUsage, "--head-only learns nothing from a --teacher. Leave one out");
  }
  options.teacher = teacher.path;
  ReadJson(*card, Printable(teacher.Card()), [&](const Json& json) {
    FillIn(options.eval_crop, json.value("eval_crop", ""));
    const InputSize size = InputSize::FromJson(json.at("size"));
    if (IsAuto(options)) {
      options.model = "hf://timm/mobilenetv3_large_100.ra_in1k";
      // It halves an image five times.
      const auto whole = [](int side) { return std::clamp((side + 16) / 32 * 32, 96, kUsualSide); };
      FillIn(options.size, InputSize{whole(size.height), whole(size.width)});
    }
    InputSize ours = options.train_size;
    FillIn(ours, WithRecipe(options, "").size);
    if (ours.height * size.width == ours.width * size.height) return;
    // Other crops depend on the shape that they are for, and both models must see the same one.
    FillIn(options.augment, "whole");
    if (options.augment == "whole" || options.augment == "none") return;
    throw Error(ErrorKind::kUsage,
                "--augment {} needs a --size of the same shape as the teacher's {}. Give one, or "
                "take --augment whole",
                options.augment, size.ToText());
  });
}

// The teacher labels whatever a crop or a mirror makes of an image, so they may be bold.
void FillInForStudent(TrainOptions& options, std::uint64_t images) {
  constexpr std::uint64_t kViews = 60'000;
  FillIn(options.epochs, static_cast<int>(std::clamp<std::uint64_t>(
                             kViews / std::max<std::uint64_t>(images, 1), 3, 40)));
  FillIn(options.augment, "imagenet");
  FillIn(options.batch_size, 32);
  FillIn(options.layer_decay, 1.0);
  FillIn(options.batch_statistics, "update");
  if (options.optimizer != "sgd" && !advise::IsDinov2(options.model))
    FillIn(options.learning_rate, 1e-3);
}

// A run that starts from an earlier one takes its model and size, unless options say otherwise.
void InheritModel(storage::Storage& storage, const std::string& path, TrainOptions& options) {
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
    FillIn(options.eval_crop, json.value("eval_crop", ""));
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

// Calls `read` with the options of the run that this one resumes, if there is one.
void ReadBegunOptions(storage::Storage& storage, const Request& request, const Facts& facts,
                      const std::function<void(const Json&)>& read) {
  if (request.runtime.restart || facts.offline) return;
  const std::string path = FolderAt(request.output).Path(Item::kOptions);
  if (const std::optional<std::string> text = storage::ReadIfPresent(storage, path)) {
    ReadJson(*text, Printable(path), [&](const Json& begun) {
      if (begun.contains("model")) read(begun);
    });
  }
}

// As a run of the first release has, until it ends.
bool HasBareCheckpoints(storage::Storage& storage, const Request& request, const Facts& facts) {
  return !request.runtime.restart && !facts.offline &&
         FolderAt(request.output).HasCheckpoints(storage);
}

// Whatever suits this machine or today's catalogue, a run keeps the batch that it began with.
int DefaultBatchSize(storage::Storage& storage, const Request& request, const Facts& facts,
                     int for_one_device) {
  constexpr int kLeastPerDevice = 32;
  const int per_device = (for_one_device + facts.devices - 1) / facts.devices;
  int size = std::max(per_device, kLeastPerDevice) * facts.devices;
  if (facts.best_batch_size > 0) size = facts.best_batch_size;
  ReadBegunOptions(storage, request, facts,
                   [&](const Json& begun) { size = begun.at("batch_size").get<int>(); });
  return size;
}

}  // namespace

void Request::Declare(options::OptionList& list) {
  options.Declare(list);
  list.Heading("Model");
  list.Add("recipe", recipe, options::Choice({"imagenet"}),
           "Train the standard ResNet-50 v1.5 from scratch. Other options override its settings");
  runtime.Declare(list);
}

TrainOptions WithRecipe(TrainOptions options, std::string_view recipe) {
  const bool is_imagenet = recipe == "imagenet";
  if (is_imagenet) FillInForImagenet(options);
  FillIn(options.model, "small");
  const bool is_small = options.model == "small";
  FillIn(options.weights, "auto");
  FillIn(options.epochs, is_small ? 20 : 10);
  if (options.head_only) options.epochs = 0;
  FillIn(options.eval_crop, "full");
  FillIn(options.size, InputSize{is_small ? 64 : kUsualSide});
  FillIn(options.batch_size, is_small ? 32 : 64);
  FillIn(options.augment, options.eval_crop == "full" ? "whole" : "light");
  FillIn(options.class_weights, "none");
  FillIn(options.tune, advise::IsDinov2(options.model) && options.weights != "none" ? 1.0 / 3 : 1);
  FillIn(options.optimizer, "adamw");
  FillIn(options.label_smoothing, 0.0);
  FillIn(options.weight_decay, options.optimizer == "sgd" ? 1e-4 : 0.05);
  FillIn(options.warmup_epochs, std::min(5.0, options.epochs / (is_imagenet ? 2.0 : 10.0)));
  return options;
}

Request Checked(storage::Storage& storage, Request request) {
  TrainOptions& options = request.options;
  const Runtime& runtime = request.runtime;
  if (!IsAuto(options)) RefuseMistypedModel(storage, options.model);
  if (options.head_only && options.epochs > 0) {
    throw Error(ErrorKind::kUsage, "--head-only trains for no epochs. Leave out it or --epochs");
  }
  request.dataset = storage::Canonical(request.dataset);
  request.output = storage::Canonical(request.output);
  if (request.output == request.dataset) {
    throw Error(ErrorKind::kUsage,
                "{} is the dataset itself. Give the results a folder of their own",
                Printable(request.dataset));
  }
  if (options.sample != "none" && options.class_weights != "none" &&
      !options.class_weights.empty()) {
    throw Error(ErrorKind::kUsage,
                "--sample and --class-weights would both favour the rare classes, which then count "
                "twice over. Use one of them");
  }
  if (NamesEarlierRun(options.weights)) {
    const NamedModel earlier = ModelNamedBy(storage, options.weights, request.output);
    request.earlier_model = earlier.path;
    request.inherits_model = IsAuto(options);
    if (IsAuto(options) || options.size == InputSize() || storage.Stat(earlier.Card()))
      InheritModel(storage, earlier.Card(), options);
    options.weights = storage::Canonical(options.weights);
  }
  if (!options.teacher.empty()) {
    CheckTeacher(storage, request.output, options);
  } else if (!options.pile.empty()) {
    throw Error(ErrorKind::kUsage, "--pile needs a --teacher to label it");
  }
  if (!IsAuto(options)) CheckSizes(WithRecipe(options, request.recipe));
  if (options.no_flip && options.always_flip) {
    throw Error(ErrorKind::kUsage,
                "--no-flip and --always-flip contradict each other. Give only one");
  }
  if (constexpr double kLeast = 20; runtime.time_limit > 0 && runtime.time_limit < kLeast) {
    throw Error(ErrorKind::kUsage,
                "--time-limit is too short for any model: starting and exporting take about {}s. "
                "Give 1m or more",
                kLeast);
  }
  if (runtime.engine == "tf") RefuseNativeOnlyOptions(options, "this run");
  if (!runtime.tpu.empty() && runtime.device != "auto") {
    throw Error(ErrorKind::kUsage, "--tpu and --device {} contradict each other. Give only one",
                runtime.device);
  }
  if (runtime.backend == "jax" && runtime.xla == "off") {
    throw Error(ErrorKind::kUsage, "JAX always compiles with XLA. Leave out --xla off");
  }
  return request;
}

Choice ChooseOptions(storage::Storage& storage, const Request& request, const Facts& facts) {
  Choice choice{request.options};
  const bool chooses = IsAuto(request.options) && request.recipe.empty();
  bool has_begun = false;
  ReadBegunOptions(storage, request, facts, [&](const Json& begun) {
    if (chooses) choice = BegunChoice(request.options, begun);
    FillIn(choice.options.augment, begun.value("augment", ""));
    FillIn(choice.options.eval_crop, begun.value("eval_crop", ""));
    if (chooses) FillIn(choice.options.class_weights, begun.value("class_weights", ""));
    if (!choice.options.teacher.empty()) FillIn(choice.options.epochs, begun.value("epochs", 0));
    has_begun = true;
  });
  if (!has_begun && chooses) {
    choice = ChooseModel(request.options, facts, request.runtime.time_limit > 0);
  }
  if (!has_begun && HasBareCheckpoints(storage, request, facts)) {
    FillIn(choice.options.eval_crop, "center");
  }
  if (!choice.options.teacher.empty()) FillInForStudent(choice.options, facts.images);
  choice.options = WithRecipe(std::move(choice.options), request.recipe);
  return choice;
}

Plan MakePlan(storage::Storage& storage, const Request& request, const Facts& facts) {
  Choice choice = ChooseOptions(storage, request, facts);
  Plan plan{request, std::move(choice.reason), std::move(choice.steps),
            GivenArguments(request.options)};
  plan.options = std::move(choice.options);
  CheckSizes(plan.options);
  int& batch_size = plan.options.batch_size;
  if (request.options.batch_size == 0) {
    batch_size = DefaultBatchSize(storage, request, facts, batch_size);
  }
  RequireDivisibleBatch(batch_size, facts.devices);
  return plan;
}

void RequireDivisibleBatch(int batch_size, int devices) {
  if (const int spare = batch_size % devices; spare != 0) {
    throw Error(ErrorKind::kUsage, "--batch-size {} cannot be divided among {} devices. Try {}",
                batch_size, devices, batch_size + devices - spare);
  }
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
  refuse(!options.teacher.empty(), "--teacher");
  refuse(options.erase > 0, "--erase");
  refuse(options.sample != "none", "--sample");
}

bool NamesEarlierRun(const std::string& weights) {
  return !weights.empty() && weights != "auto" && weights != "pretrained" && weights != "none";
}

Json RequestToJson(const Request& request) {
  return {{"dataset", EscapeBytes(request.dataset)},
          {"output", EscapeBytes(request.output)},
          {"recipe", request.recipe},
          {"given", GivenArguments(request.options)},
          {"runtime", StoredValues(request.runtime)},
          {"previous", EscapeBytes(request.previous)},
          {"in_series", request.in_series},
          {"earlier_model", EscapeBytes(request.earlier_model)},
          {"inherits_model", request.inherits_model}};
}

Request RequestFromJson(const Json& json) {
  const auto path = [&](const char* key) { return UnescapeBytes(json.at(key).get<std::string>()); };
  return {.dataset = path("dataset"),
          .output = path("output"),
          .recipe = json.at("recipe"),
          .options = OptionsFromArguments(json.at("given")),
          .runtime = RuntimeFromStoredValues(json.at("runtime")),
          .in_series = json.at("in_series"),
          .previous = path("previous"),
          .earlier_model = path("earlier_model"),
          .inherits_model = json.at("inherits_model")};
}

Json PlanToJson(const Plan& plan) {
  Json json = RequestToJson(plan);
  json.update({{"given", plan.given},
               {"options", StoredValues(plan.options)},
               {"reason", plan.reason},
               {"steps", plan.steps}});
  return json;
}

}  // namespace shardline::run
