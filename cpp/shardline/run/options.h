#pragma once

// The trainer's options. To add one, give it a field and a declaration here, ending in
// .Formerly(the value that was in force before it), and use it in Python.

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "shardline/base/text/text.h"
#include "shardline/options/option_list.h"

namespace shardline::run {

inline constexpr const char* kKindsOfModel =
    "auto (default), dinov2-small, dinov2-base, small, a Keras Application such as ResNet50, a "
    "KerasHub preset such as "
    "hf://timm/resnet18.a1_in1k, or package.module:function";

// The size of the images that a model takes.
struct InputSize {
  int height = 0;
  int width = height;

  bool operator==(const InputSize&) const = default;

  // The side of a square of the same area, which costs about as much to train on.
  int EquivalentSide() const;

  // 224, or 224x160. In JSON, a number or a pair.
  std::string ToText() const;
  Json ToJson() const;
  static InputSize FromJson(const Json& json);
};

// The halves of 640x480, or of a pair from Python or TOML.
std::optional<std::pair<std::string, std::string>> SplitSides(std::string_view text);

options::ValueType<InputSize> InputSizeValue(int least_side);

double ParseSubset(const std::string& text);
std::uint64_t ParseImageLimit(const std::string& text);  // 0 for all.

template <typename Field, typename T>
void FillIn(Field& field, const T& fallback) {
  if (field == Field{}) field = fallback;
}

// TrainOptions or Runtime, as Python holds them.
template <typename Options>
Json StoredValues(Options fields) {
  return options::ListOf(fields).ToJson();
}

// What is learnt. A checkpoint resumes only under the same values.
// Those that are zero, empty or absent here are filled in from a recipe.
struct TrainOptions {
  std::string model;
  std::string weights;
  bool freeze_backbone = false;
  int epochs = 0;
  InputSize size = {};
  int batch_size = 0;
  std::uint64_t seed = 0;
  std::string augment;
  bool no_flip = false;
  std::string eval_crop;
  double mixup = 0;
  double cutmix = 0;
  std::string optimizer;
  // Stays absent: its default depends on whether Python finds pretrained weights.
  std::optional<double> learning_rate;
  std::optional<double> warmup_epochs;
  std::optional<double> weight_decay;
  std::optional<double> label_smoothing;
  std::string class_weights;
  int patience = 0;
  std::string policy = "none";
  double erase = 0;
  std::string sample = "none";
  double subset = 1;
  bool head_only = false;
  bool keep_head = false;
  InputSize train_size = {};
  int accumulate = 1;
  double ema = 0;
  int validate_every = 1;
  double tune = 0;
  bool always_flip = false;
  std::string teacher;
  std::string pile;
  // These stay absent, as learning_rate does.
  std::optional<double> head_learning_rate;
  std::optional<double> layer_decay;
  std::optional<double> clip_norm;
  std::optional<std::string> batch_statistics;
  std::optional<std::string> select_by;

  void Declare(options::OptionList& list) {
    using options::Choice, options::Number, options::Text, options::WholeNumber;

    list.Heading("Model");
    list.Add("model", model, Text("NAME"), std::string("The model: ") + kKindsOfModel);
    list.Add("weights", weights, options::TypedPath("FROM"),
             "The weights to start from: pretrained, none, or an earlier run's OUTPUT (default: "
             "pretrained if the model has any)");
    list.Add("freeze_backbone", freeze_backbone, "Train only the last layer");

    list.Heading("Training");
    list.Add("epochs", epochs, WholeNumber(1, 1'000'000),
             "Passes over the training images (default: chosen with the model)");
    list.Add("size", size, InputSizeValue(8),
             "The model's input size in pixels, such as 224 or 224x160 (default: chosen with the "
             "model; 224 for most)")
        .StoredAs([this] { return size.ToJson(); });
    list.Add("batch_size", batch_size, WholeNumber(1, 1 << 20),
             "Images in a batch, over all devices (default: 64 for most models, and at least 32 "
             "for each device)");
    list.Add("seed", seed, WholeNumber(0, std::numeric_limits<std::uint64_t>::max()),
             "Seeds the weights, the order and augmentation (default 0)");

    list.Heading("Augmentation");
    list.Add("augment", augment, Choice({"none", "whole", "light", "imagenet"}),
             "How strong the random crops are (default whole, or light with another --eval-crop)");
    list.Add("no_flip", no_flip, "Never mirror an image").StoredAs("flip", [this] {
      return !no_flip;
    });
    list.Add("eval_crop", eval_crop, Choice({"center", "full", "pad"}),
             "How evaluation and the exported model fit an image to --size: crop its center, "
             "squeeze it all in, or pad it (default full)");
    list.Add("mixup", mixup, Number(0, 100), "Blend pairs of images, with this alpha (try 0.2)");
    list.Add("cutmix", cutmix, Number(0, 100), "Swap patches of images, with this alpha (try 1)");

    list.Heading("Optimization");
    list.Add("optimizer", optimizer, Choice({"adamw", "sgd"}), "The optimizer (default adamw)");
    list.Add("learning_rate", learning_rate, Number(0, 1e30),
             "The peak learning rate (default: scaled to the batch size)");
    list.Add("warmup_epochs", warmup_epochs, Number(0, 1e6),
             "Epochs of warm-up before the cosine decay (default: a tenth of the run, at most 5)");
    list.Add(
        "weight_decay", weight_decay, Number(0, 10),
        "Weight decay, not applied to biases or normalisation (default 0.05, or 0.0001 with sgd)");
    list.Add("label_smoothing", label_smoothing, Number(0, 0.99),
             "Label smoothing (default 0; try 0.1)");
    list.Add("class_weights", class_weights, Choice({"none", "rare", "balanced"}),
             "Make rare classes count more in the loss, or all equally (default rare with --model "
             "auto, or else none)");
    list.Add("patience", patience, WholeNumber(1, 1'000'000),
             "Stop after this many epochs with no better validation result");

    list.Heading("Augmentation");
    list.Add("policy", policy, Choice({"none", "trivial", "rand"}),
             "TrivialAugment or RandAugment, after the crop (default none)")
        .Formerly("none");
    list.Add("always_flip", always_flip,
             "Mirror images without first checking that they keep their class")
        .Formerly(false);
    list.Add("erase", erase, Number(0, 1), "The chance of erasing a random rectangle (try 0.1)")
        .Formerly(0);

    list.Heading("Training");
    list.Add("sample", sample, Choice({"none", "balanced", "sqrt"}),
             "Draw each class equally often, or by the square root of its count")
        .Formerly("none");
    list.Add("subset", subset, options::ValueType<double>{"SHARE", "float | str", ParseSubset},
             "Train on this share of the images, such as 1%")
        .Formerly(1);
    list.Add("train_size", train_size, InputSizeValue(8),
             "Train at this size, while evaluation and the exported model keep --size")
        .StoredAs([this] { return train_size == InputSize() ? Json() : train_size.ToJson(); })
        .Formerly(nullptr);
    list.Add("select_by", select_by, Choice({"accuracy", "balanced_accuracy", "map", "loss"}),
             "The validation metric that picks the best epoch (default accuracy; balanced_accuracy "
             "if rare classes are weighted; map for multi-label data)")
        .Formerly(nullptr);
    list.Add("validate_every", validate_every, WholeNumber(1, 1'000'000),
             "Epochs between validations; the last always has one (default 1)")
        .Formerly(1);

    list.Heading("Model");
    list.Add("head_only", head_only,
             "Compute each image's features once and fit only the last layer, which is fast")
        .Formerly(false);
    list.Add("keep_head", keep_head,
             "Export the model with only its last layer fitted, if fine-tuning does not beat it")
        .Formerly(false);

    list.Add("teacher", teacher, options::Path("OUTPUT"),
             "Learn that run's answers, by default with a network that suits a phone")
        .Formerly("");
    list.Add("pile", pile, options::Path("IMAGES"), "Unlabelled images for --teacher to label too")
        .Formerly("");
    list.Add("tune", tune, options::ValueType<double>{"SHARE", "float | str", ParseSubset},
             "Train only this share of the network, from the top (default 1; DINOv2: a third)")
        .Formerly(1);

    list.Heading("Optimization");
    list.Add("head_learning_rate", head_learning_rate, Number(0, 1e30),
             "The peak learning rate of the last layer")
        .Formerly(nullptr);
    list.Add("layer_decay", layer_decay, Number(0.01, 1),
             "Layer-wise learning rate decay, applied over 12 groups of layers (default 0.8 from "
             "pretrained weights)")
        .Formerly(nullptr);
    list.Add("clip_norm", clip_norm, Number(0, 1e30),
             "Clip gradients to this norm; 0 turns that off (default 0, or 1 from pretrained "
             "weights)")
        .Formerly(nullptr);
    list.Add("accumulate", accumulate, WholeNumber(1, 4096),
             "Accumulate the gradients of this many batches for each step (default 1)")
        .Formerly(1);
    list.Add("ema", ema, Number(0, 0.999999),
             "Validate and export a moving average of the weights, with this decay (try 0.999)")
        .Formerly(0);
    list.Add("batch_statistics", batch_statistics, Choice({"update", "keep"}),
             "Whether batch normalisation updates its statistics (default update, or keep in a "
             "short run from pretrained weights)")
        .Formerly(nullptr);
  }
};

// Where and how it runs. These may change between a checkpoint and its resumption.
struct Runtime {
  std::string device = "auto";
  std::string tpu;
  std::string engine = "auto";
  std::string precision = "auto";
  std::string xla = "auto";
  int threads = 0;
  int steps_per_call = 0;
  double checkpoint_every = 600;  // Seconds, as is the next.
  double outage = 900;
  bool restart = false;
  std::string features;
  std::string backend = "auto";
  std::string collectives = "auto";
  double connect_timeout = 900;
  std::optional<std::uint64_t> score_train = {};
  bool profile = false;
  double time_limit = 0;  // Seconds; 0 for none.

  void Declare(options::OptionList& list) {
    using options::Choice, options::Duration, options::Text, options::WholeNumber;

    list.Heading("Hardware");
    list.Add("device", device, Choice({"auto", "cpu", "gpu"}),
             "Where the model runs (default: a GPU if there is one, or else the CPU)");
    list.Add("tpu", tpu, Text("local|NAME"),
             "Train on this TPU VM (local), or on the TPU Pod of that name");
    list.Add("engine", engine, Choice({"auto", "native", "tf"}),
             "The input pipeline (default native, or tf for TensorFlow on a Pod)");
    list.Add(
        "precision", precision, Choice({"auto", "float32", "float16", "bfloat16"}),
        "The floating-point type to compute in (default: the fastest that the device supports)");
    list.Add("xla", xla, Choice({"auto", "on", "off"}),
             "Compile the model with XLA (default: on for accelerators)");
    list.Add("threads", threads, WholeNumber(0, 4096),
             "Threads that decode images (default: one for each core)");
    list.Add("steps_per_call", steps_per_call, WholeNumber(1, 100'000),
             "Steps run without waiting for their results (default 1; GPU: 10; TPU: 50)");

    list.Heading("Checkpoints");
    list.Add("checkpoint_every", checkpoint_every, Duration(1, 0, 1e9),
             "Time between checkpoints, such as 90s or 5m (default 10m)");
    list.Add("outage", outage, Duration(1, 0, 1e9),
             "How long to wait for a bucket that stops answering (default 15m)");
    list.Add("restart", restart, "Discard OUTPUT's checkpoints instead of resuming");
    list.Add("features", features, options::Path("FOLDER"),
             "Where a backbone's features are kept and reused (default OUTPUT/features)");

    list.Heading("Hardware");
    list.Add("backend", backend, Choice({"auto", "tensorflow", "jax"}),
             "The framework that trains (default tensorflow, or jax on TPUs that it suits better)");
    list.Add("collectives", collectives, Choice({"auto", "ring"}),
             "With ring, TensorFlow's GPU workers exchange gradients without NCCL");
    list.Add("connect_timeout", connect_timeout, Duration(1, 1, 1e9),
             "How long to wait for a Pod's hosts or JAX's workers to start (default 15m)");
    list.Add("profile", profile, "Write a trace of some steps to OUTPUT/logs, for TensorBoard");

    list.Heading("Training");
    list.Add("score_train", score_train,
             options::ValueType<std::uint64_t>{"N|all", "int | str", ParseImageLimit},
             "How many training images the final metrics cover (default 50000, or 32 for DINOv2 on "
             "one CPU)");
    list.Add("time_limit", time_limit, Duration(0, 1, 366 * 86'400),
             "Export and score the best model within 90s, 10m, 2h... A cloud job is stopped then "
             "(default: none; in the cloud, 3 times the slowest estimate)");
  }
};

// Those that differ from their defaults, as a command's arguments.
Json GivenArguments(TrainOptions options);

TrainOptions OptionsFromArguments(const Json& arguments);
Runtime RuntimeFromStoredValues(const Json& values);

}  // namespace shardline::run
