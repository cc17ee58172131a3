#include "shardline/run/model_choice.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "shardline/advise/names.h"
#include "shardline/base/text/text.h"

namespace shardline::run {
namespace {

using advise::Kind;

// Backbones were pretrained on photos of at least twice this side.
constexpr int kLeastPhotoSide = 96;
constexpr int kFirstSide = 112;
constexpr int kThriftySide = 196;  // Nearly as accurate as 224, for three quarters of the work.
constexpr int kPatchSide = 14;
constexpr std::uint64_t kManyTinyImages = 5000;

bool IsTiny(int side) { return side > 0 && side < kLeastPhotoSide; }

bool AreManyAndTiny(const Facts& facts) {
  return IsTiny(facts.shorter_side) && facts.images >= kManyTinyImages;
}

Choice ChooseSmall(TrainOptions options, const Facts& facts, const std::string& reason) {
  options.model = "small";
  if (!AreManyAndTiny(facts)) return {options, reason};
  // Such images are framed tightly already, and enlarging so many would only cost time.
  FillIn(options.size, InputSize{std::max(facts.shorter_side, 8)});
  FillIn(options.augment, "none");
  FillIn(options.epochs,
         static_cast<int>(std::clamp<std::uint64_t>(400'000 / facts.images, 6, 15)));
  FillIn(options.batch_size, 128);
  FillIn(options.label_smoothing, 0.1);
  return {options, reason};
}

// The more images, the fewer passes they need.
int FineTuningEpochs(std::uint64_t images) {
  if (images > 1'000'000) return 2;
  return images > 100'000 ? 3 : 5;
}

Json Step(Json options, bool follows = false) {
  return {{"options", std::move(options)}, {"follows", follows}};
}

Json FromScratch(const TrainOptions& given, const Facts& facts) {
  const TrainOptions small = ChooseSmall(given, facts, "").options;
  Json options = {{"head_only", false},
                  {"keep_head", false},
                  {"tune", 1},
                  {"warmup_epochs", small.epochs / 10.0}};
  const Json values = StoredValues(small);
  for (const char* key : {"model", "size", "augment", "epochs", "label_smoothing"})
    options[key] = values.at(key);
  options["batch_size"] = small.batch_size * (given.batch_size > 0 ? 1 : facts.devices);
  return Step(options);
}

// Fitting only a head takes no steps, so these would be ignored.
std::vector<std::string> FlagsForSteps(const TrainOptions& options) {
  Json given = GivenArguments(options);
  if (options.augment == "none") given.erase("augment");
  std::vector<std::string> flags;
  for (const char* key : {"augment",
                          "mixup",
                          "cutmix",
                          "policy",
                          "erase",
                          "train_size",
                          "optimizer",
                          "learning_rate",
                          "head_learning_rate",
                          "warmup_epochs",
                          "weight_decay",
                          "layer_decay",
                          "label_smoothing",
                          "clip_norm",
                          "accumulate",
                          "ema",
                          "patience",
                          "select_by",
                          "validate_every",
                          "tune",
                          "always_flip"}) {
    if (given.contains(key)) flags.push_back(options::FlagOf(key));
  }
  return flags;
}

// `may_be_dear` steps cost a CPU several times what the others do.
std::vector<Json> Ladder(const TrainOptions& given, const Facts& facts, bool may_be_dear) {
  const bool on_cpu = facts.device == Kind::kCpu;
  const bool chooses_training = given.epochs == 0 && !given.head_only && !given.freeze_backbone &&
                                FlagsForSteps(given).empty();
  const Json frozen = {
      {"head_only", true}, {"keep_head", false}, {"epochs", 0}, {"warmup_epochs", 0}};
  std::vector<Json> steps = {Step(chooses_training ? frozen : Json::object())};

  // Enlarging an image gives the backbone more tokens, which helps up to about four times.
  const int useful_side = facts.shorter_side > 0 ? 4 * facts.shorter_side : kUsualSide;
  const int side =
      std::min(useful_side / kPatchSide * kPatchSide, may_be_dear ? kUsualSide : kThriftySide);
  const bool chooses_size = given.size == InputSize();
  if (chooses_size && on_cpu && side >= 1.5 * kFirstSide) steps.push_back(Step({{"size", side}}));
  if (may_be_dear && on_cpu) steps.push_back(Step({{"model", "dinov2-base"}}));
  if (may_be_dear && chooses_size && facts.shorter_side >= 1.5 * kUsualSide && on_cpu) {
    steps.push_back(Step({{"size", 3 * kUsualSide / 2}}));
  }
  if (!chooses_training) return steps;
  if (may_be_dear) {
    const int epochs = FineTuningEpochs(facts.images);
    steps.push_back(Step({{"head_only", false},
                          {"keep_head", true},
                          {"epochs", epochs},
                          {"warmup_epochs", epochs / 10.0}}));
    steps.push_back(Step({{"tune", 1}}, true));
  }
  if (AreManyAndTiny(facts) && chooses_size && given.weights != "pretrained") {
    steps.push_back(FromScratch(given, facts));
  }
  return steps;
}

void RefuseOptionsForSteps(const TrainOptions& options) {
  const std::vector<std::string> flags = FlagsForSteps(options);
  if (flags.empty()) return;
  throw Error(ErrorKind::kUsage,
              "without --epochs only a head is fitted here, so this would have no effect: {}. Add "
              "--epochs 5 to fine-tune the model, or leave it out",
              fmt::join(flags, ", "));
}

}  // namespace

Facts FactsOf(const advise::Machine& machine, const advise::Workload& images) {
  return {.device = machine.kind,
          .images = images.images,
          .shorter_side = std::min(images.image_width, images.image_height),
          .devices = machine.devices};
}

Facts FactsFromJson(const Json& json) {
  const std::string device = json.value("device", "CPU");
  const Kind accelerator = device == "TPU" ? Kind::kTpu : Kind::kGpu;
  return {.device = device == "CPU" ? Kind::kCpu : accelerator,
          .images = json.value("images", std::uint64_t{0}),
          .shorter_side = json.value("shorter_side", 0),
          .on_jax = json.value("on_jax", false),
          .devices = json.value("devices", 1)};
}

bool IsAuto(const TrainOptions& options) {
  return options.model.empty() || options.model == "auto";
}

Choice ChooseModel(TrainOptions given, const Facts& facts, bool has_time_limit) {
  if (!IsAuto(given)) return {given};
  if (given.sample == "none") FillIn(given.class_weights, "rare");
  if (given.weights == "none") {
    return ChooseSmall(given, facts, "it learns quickly from scratch");
  }
  if (IsTiny(given.size.EquivalentSide()) && !given.head_only) {
    return ChooseSmall(given, facts, "--size is too small for a pretrained backbone");
  }
  TrainOptions options = given;
  const bool on_cpu = facts.device == Kind::kCpu;
  if ((on_cpu || given.freeze_backbone) && given.epochs == 0 && !given.head_only) {
    RefuseOptionsForSteps(given);
    options.head_only = true;
  }
  if (!options.head_only) {
    FillIn(options.epochs, FineTuningEpochs(facts.images));
    options.keep_head = true;
  }
  if (facts.device == Kind::kTpu && !facts.on_jax) {
    options.model = "efficientnetv2s";
    return {options, "it is pretrained, and needs nothing but TensorFlow's TPU build"};
  }
  if (given.train_size != InputSize()) {
    options.model = "hf://timm/resnet50.a1_in1k";
    return {options, "it is pretrained, and takes images of any size"};
  }
  options.model = on_cpu ? "dinov2-small" : "dinov2-base";
  if (on_cpu) FillIn(options.size, InputSize{kFirstSide});
  return {options,
          on_cpu ? "its features suit most images, and a CPU computes them quickly"
                 : "its features suit most images, and there is an accelerator",
          Ladder(given, facts, !on_cpu || has_time_limit)};
}

Choice BegunChoice(TrainOptions given, const Json& begun) {
  given.model = UnescapeBytes(begun.at("model").get<std::string>());
  if (advise::KindOfModel(given.model) == advise::ModelKind::kFunction) {
    throw Error(ErrorKind::kUsage,
                "the run in this OUTPUT was built by the function {0}, which is run only if you "
                "name it. If you trust it, add --model {0}",
                Printable(given.model));
  }
  FillIn(given.size, InputSize::FromJson(begun.at("size")));
  FillIn(given.label_smoothing, begun.at("label_smoothing").get<double>());
  const bool had_only_head = begun.value("head_only", false);
  given.head_only |= had_only_head && given.epochs == 0;
  given.keep_head |= !given.head_only && (had_only_head || begun.value("keep_head", false));
  FillIn(given.epochs, begun.at("epochs").get<int>());
  FillIn(given.tune, begun.value("tune", 1.0));
  return {std::move(given), "the run in this OUTPUT began with it"};
}

}  // namespace shardline::run
