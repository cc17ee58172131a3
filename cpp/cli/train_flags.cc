#include "cli/train_flags.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <vector>

#include "cli/python_job.h"
#include "shardline/advise/names.h"
#include "shardline/base/text.h"
#include "shardline/storage/objects.h"
#include "shardline/storage/open.h"
#include "shardline/storage/path.h"

namespace shardline::cli {
namespace {

constexpr const char* kKindsOfModel =
    "small (default), a Keras Application such as ResNet50, a KerasHub preset such as "
    "hf://timm/resnet18.a1_in1k, or package.module:function";

// The values that flags left out take.
struct Recipe {
  std::string model;
  std::string weights;
  int epochs;
  int size;
  int batch_size;
  std::string augment = "light";
  std::string optimizer = "adamw";
  double label_smoothing = 0;
  std::optional<double> warmup_epochs = {};
};

Recipe RecipeFor(const TrainFlags& flags) {
  if (flags.recipe == "imagenet") {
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
  if (flags.model.empty() || flags.model == "small") {
    return {.model = "small", .weights = "auto", .epochs = 20, .size = 64, .batch_size = 32};
  }
  return {.model = flags.model, .weights = "auto", .epochs = 10, .size = 224, .batch_size = 64};
}

template <typename T>
T GivenOr(const T& given, const T& fallback) {
  return given == T{} ? fallback : given;
}

bool NamesEarlierRun(const std::string& weights) {
  return !weights.empty() && weights != "auto" && weights != "pretrained" && weights != "none";
}

// A run that starts from an earlier one takes its model and size, unless flags say otherwise.
TrainFlags WithEarlierModel(TrainFlags flags) {
  if (!NamesEarlierRun(flags.weights) || (!flags.model.empty() && flags.size != 0)) return flags;
  const std::string path = storage::Join(flags.weights, "model/assets.extra/shardline.json");
  const std::optional<std::string> card = storage::ReadIfPresent(*storage::Open(), path);
  if (!card) {
    throw Error(ErrorKind::kUsage,
                "{} holds no trained model. --weights takes pretrained, none, or the OUTPUT of a "
                "run that has finished",
                Printable(flags.weights));
  }
  return ReadJson(*card, Printable(path), [&](const Json& json) {
    flags.model = GivenOr(flags.model, UnescapeBytes(json.at("model").get<std::string>()));
    flags.size = GivenOr(flags.size, json.at("size").get<int>());
    return flags;
  });
}

// Python would refuse it too, but only after a long pack, or on a machine that is being paid for.
void RefuseMistypedModel(const std::string& model) {
  const auto intended = model.empty() ? std::nullopt : advise::IntendedModel(model);
  if (!intended) return;
  const bool is_preset_folder =
      storage::ReadIfPresent(*storage::Open(), storage::Join(model, "config.json")).has_value();
  if (is_preset_folder) return;
  throw Error(ErrorKind::kUsage, "there is no model called {}. Did you mean {}? --model takes {}",
              Printable(model), *intended, kKindsOfModel);
}

// CLI::Range lets NaN through.
CLI::Validator RealWithin(double low, double high) {
  return {[=](const std::string& text) {
            const std::optional<double> value = ParseDouble(text);
            return value && *value >= low && *value <= high
                       ? std::string()
                       : fmt::format("{} is not a number from {} to {}", Printable(text), low,
                                     high);
          },
          ""};
}

// Adds flags under one heading of the help.
class FlagGroup {
 public:
  FlagGroup(CLI::App& command, const char* heading) : command_(command), heading_(heading) {}

  void Switch(const char* name, bool& value, const char* help) {
    command_.add_flag(name, value, help)->group(heading_);
  }
  void Text(const char* name, std::string& value, const char* kind, const char* help) {
    command_.add_option(name, value, help)->type_name(kind)->group(heading_);
  }
  void Choice(const char* name, std::string& value, const std::vector<std::string>& choices,
              const char* help) {
    command_.add_option(name, value, help)
        ->type_name(fmt::format("{}", fmt::join(choices, "|")))
        ->check(CLI::IsMember(choices).description(""))
        ->group(heading_);
  }
  void Count(const char* name, int& value, int low, int high, const char* help) {
    command_.add_option(name, value, help)
        ->type_name("N")
        ->check(CLI::Range(low, high).description(""))
        ->group(heading_);
  }
  template <typename T>
  void Real(const char* name, T& value, double low, double high, const char* help) {
    command_.add_option_function<double>(
                name, [&value](double given) { value = given; }, help)
        ->type_name("X")
        ->check(RealWithin(low, high))
        ->group(heading_);
  }

 private:
  CLI::App& command_;
  const char* heading_;
};

void AddModelFlags(CLI::App& command, TrainFlags& flags) {
  FlagGroup group(command, "Model");
  group.Text("--model", flags.model, "NAME", kKindsOfModel);
  group.Text("--weights", flags.weights, "FROM",
             "pretrained, none, or an earlier run's OUTPUT (default: pretrained if there are any)");
  group.Switch("--freeze-backbone", flags.freeze_backbone, "Train only the last layer");
  group.Choice("--recipe", flags.recipe, {"imagenet"},
               "The standard ResNet-50 v1.5 from scratch; other flags override it");
}

void AddInputFlags(CLI::App& command, TrainFlags& flags) {
  FlagGroup group(command, "Input");
  group.Count("--size", flags.size, 8, 4096, "Image side in pixels (default 224; small: 64)");
  group.Count("--batch-size", flags.batch_size, 1, 1 << 20,
              "Images a step, over all devices (default 64; small: 32)");
  group.Choice("--augment", flags.augment, {"none", "light", "imagenet"},
               "How bold the random crops are (default light)");
  group.Switch("--no-flip", flags.no_flip, "Never mirror an image");
  group.Choice("--eval-crop", flags.eval_crop, {"center", "full"},
               "What evaluation and the exported model look at (default center)");
  group.Real("--mixup", flags.mixup, 0, 100, "Blend pairs of images, with this alpha (try 0.2)");
  group.Real("--cutmix", flags.cutmix, 0, 100, "Swap patches of images, with this alpha (try 1)");
}

void AddOptimizerFlags(CLI::App& command, TrainFlags& flags) {
  FlagGroup group(command, "Training");
  group.Count("--epochs", flags.epochs, 1, 1'000'000,
              "Passes over the train split (default 10; small: 20)");
  group.Choice("--optimizer", flags.optimizer, {"adamw", "sgd"}, "Default adamw");
  group.Real("--learning-rate", flags.learning_rate, 0, 1e30,
             "The peak rate (default: scaled to the batch size, and printed)");
  group.Real("--warmup-epochs", flags.warmup_epochs, 0, 1e6,
             "Before the cosine decay (default: a tenth of the run, at most 5)");
  group.Real("--weight-decay", flags.weight_decay, 0, 10,
             "Spares biases and normalisation (default 0.05; sgd: 0.0001)");
  group.Real("--label-smoothing", flags.label_smoothing, 0, 0.99, "Default 0");
  group.Choice("--class-weights", flags.class_weights, {"none", "balanced"},
               "balanced gives rare classes as much say as common ones");
  group.Count("--patience", flags.patience, 1, 1'000'000,
              "Stop after this many epochs with no better validation result");
  group.Real("--checkpoint-every", flags.checkpoint_every, 0, 1e9,
             "Seconds between checkpoints (default 600)");
  group.Switch("--restart", flags.restart, "Discard OUTPUT's checkpoints instead of resuming");
  if (command.get_option_no_throw("--seed") == nullptr) {
    command.add_option("--seed", flags.seed, "For weights, order and augmentation (default 0)")
        ->type_name("N")
        ->check(CLI::Validator(CLI::NonNegativeNumber).description(""))
        ->group("Training");
  }
}

void AddRuntimeFlags(CLI::App& command, TrainFlags& flags) {
  FlagGroup group(command, "Hardware");
  group.Choice("--device", flags.device, {"auto", "cpu", "gpu"},
               "gpu fails when there is none; auto then takes the CPU");
  group.Text("--tpu", flags.tpu, "local|NAME", "This TPU VM, or the TPU Pod of that name");
  group.Choice("--engine", flags.engine, {"auto", "native", "tf"},
               "The input pipeline (default native; on a Pod, tf)");
  group.Choice("--precision", flags.precision, {"auto", "float32", "float16", "bfloat16"},
               "Default: the fastest that the device supports");
  group.Choice("--xla", flags.xla, {"auto", "on", "off"}, "Default: on for accelerators");
  group.Count("--steps-per-call", flags.steps_per_call, 1, 100'000,
              "Steps run without returning to Python (default 1; on a TPU, 50)");
  if (command.get_option_no_throw("--threads") == nullptr) {
    group.Count("--threads", flags.threads, 1, 4096, "For decoding images (default: every core)");
  }
}

Json OptionsInJob(const TrainFlags& flags) {
  const Recipe recipe = RecipeFor(flags);
  const int epochs = GivenOr(flags.epochs, recipe.epochs);
  const std::string optimizer = GivenOr(flags.optimizer, recipe.optimizer);
  const double usual_warmup = recipe.warmup_epochs.value_or(std::min(5.0, epochs / 10.0));
  return {
      {"model", EscapeBytes(GivenOr(flags.model, recipe.model))},
      {"weights", NamesEarlierRun(flags.weights) ? JobPath(flags.weights)
                                                 : GivenOr(flags.weights, recipe.weights)},
      {"freeze_backbone", flags.freeze_backbone},
      {"epochs", epochs},
      {"size", GivenOr(flags.size, recipe.size)},
      {"batch_size", GivenOr(flags.batch_size, recipe.batch_size)},
      {"seed", flags.seed},
      {"augment", GivenOr(flags.augment, recipe.augment)},
      {"flip", !flags.no_flip},
      {"eval_crop", flags.eval_crop},
      {"mixup", flags.mixup},
      {"cutmix", flags.cutmix},
      {"optimizer", optimizer},
      // The default depends on whether the model has pretrained weights, which Python finds out.
      {"learning_rate", flags.learning_rate ? Json(*flags.learning_rate) : Json()},
      {"warmup_epochs", flags.warmup_epochs.value_or(std::min(usual_warmup, epochs / 2.0))},
      {"weight_decay", flags.weight_decay.value_or(optimizer == "sgd" ? 1e-4 : 0.05)},
      {"label_smoothing", flags.label_smoothing.value_or(recipe.label_smoothing)},
      {"class_weights", flags.class_weights},
      {"patience", flags.patience},
  };
}

Json RuntimeInJob(const TrainFlags& flags) {
  if (!flags.tpu.empty() && flags.device != "auto") {
    throw Error(ErrorKind::kUsage, "--tpu and --device {} contradict each other. Give only one",
                flags.device);
  }
  return {
      {"device", flags.device},
      {"tpu", flags.tpu},
      {"engine", flags.engine},
      {"precision", flags.precision},
      {"xla", flags.xla},
      {"threads", flags.threads},
      {"steps_per_call", flags.steps_per_call},
      {"checkpoint_every", flags.checkpoint_every},
      {"restart", flags.restart},
  };
}

}  // namespace

void AddTrainFlags(CLI::App& command, TrainFlags& flags) {
  AddModelFlags(command, flags);
  AddInputFlags(command, flags);
  AddOptimizerFlags(command, flags);
  AddRuntimeFlags(command, flags);
}

std::string JobPath(const std::string& path) {
  if (path.empty()) throw Error(ErrorKind::kUsage, "a path is empty. Is a shell variable unset?");
  return EscapeBytes(storage::Canonical(path));
}

Json TrainOptions(const TrainFlags& flags) { return OptionsInJob(WithEarlierModel(flags)); }

Json TrainJob(const TrainFlags& flags) {
  RefuseMistypedModel(flags.model);
  return DescribeJob("train", {{"dataset", JobPath(flags.dataset)},
                               {"output", JobPath(flags.output)},
                               {"options", TrainOptions(flags)},
                               {"runtime", RuntimeInJob(flags)}});
}

}  // namespace shardline::cli
