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
constexpr std::uint64_t kManyTinyImages = 10'000;

bool IsTiny(int side) { return side > 0 && side < kLeastPhotoSide; }

Choice ChooseSmall(TrainOptions options, const Facts& facts, const std::string& reason) {
  options.model = "small";
  if (!IsTiny(facts.shorter_side) || facts.images < kManyTinyImages) return {options, reason};
  // Such images are framed tightly already, and enlarging so many would only cost time.
  FillIn(options.size, InputSize{std::max(facts.shorter_side, 8)});
  FillIn(options.augment, "none");
  FillIn(options.eval_crop, "full");
  FillIn(options.epochs, 6);
  FillIn(options.batch_size, 128);
  FillIn(options.label_smoothing, 0.1);
  return {options, reason};
}

Choice ChooseBackbone(TrainOptions options, const Facts& facts) {
  const auto take = [&](const char* model, const char* reason) {
    options.model = model;
    return Choice{options, reason};
  };
  if (facts.device == Kind::kTpu && !facts.on_jax) {
    return take("efficientnetv2s", "it is pretrained, and TensorFlow's TPU build has no KerasHub");
  }
  if (options.size.height != options.size.width || options.train_size != InputSize()) {
    return take("hf://timm/resnet50.a1_in1k", "it is pretrained, and takes images of any shape");
  }
  if (facts.device != Kind::kCpu) {
    return take("hf://facebook/dinov2-base",
                "its features suit most photos, and there is an accelerator");
  }
  FillIn(options.size, InputSize{112});
  return take("hf://facebook/dinov2-small",
              "its features suit most photos, and a CPU computes them quickly");
}

// Fitting only a head takes no steps, so these would be ignored.
void RefuseOptionsForSteps(const TrainOptions& options) {
  Json given = AsArguments<TrainOptions>(StoredValues(options));
  if (options.augment == "none") given.erase("augment");
  std::vector<std::string> flags;
  for (const char* key :
       {"augment", "mixup", "cutmix", "policy", "erase", "train_size", "optimizer", "learning_rate",
        "head_learning_rate", "warmup_epochs", "weight_decay", "layer_decay", "label_smoothing",
        "clip_norm", "accumulate", "ema", "patience", "select_by", "validate_every"}) {
    if (given.contains(key)) flags.push_back(options::FlagOf(key));
  }
  if (flags.empty()) return;
  throw Error(ErrorKind::kUsage,
              "without --epochs only a head is fitted here, so this would have no effect: {}. Add "
              "--epochs 10 to fine-tune the whole model, or leave it out",
              fmt::join(flags, ", "));
}

// The more images, the fewer passes they need.
int FineTuningEpochs(std::uint64_t images) {
  if (images > 1'000'000) return 3;
  return images > 100'000 ? 5 : 10;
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

Choice ChooseModel(TrainOptions given, const Facts& facts) {
  if (!IsAuto(given)) return {given};
  if (given.weights == "none") {
    return ChooseSmall(given, facts, "it learns quickly from scratch");
  }
  if (IsTiny(facts.shorter_side)) {
    return ChooseSmall(given, facts, "the images are too small for a pretrained backbone");
  }
  if (IsTiny(given.size.EquivalentSide())) {
    return ChooseSmall(given, facts, "--size is too small for a pretrained backbone");
  }
  const bool only_head = facts.device == Kind::kCpu || given.freeze_backbone;
  if (only_head && given.epochs == 0 && !given.head_only) {
    RefuseOptionsForSteps(given);
    given.head_only = true;
  }
  if (!given.head_only) {
    FillIn(given.epochs, FineTuningEpochs(facts.images));
    given.keep_head = true;
  }
  return ChooseBackbone(std::move(given), facts);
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
  FillIn(given.augment, begun.at("augment").get<std::string>());
  FillIn(given.eval_crop, begun.at("eval_crop").get<std::string>());
  FillIn(given.label_smoothing, begun.at("label_smoothing").get<double>());
  const bool had_only_head = begun.value("head_only", false);
  given.head_only |= had_only_head && given.epochs == 0;
  given.keep_head |= !given.head_only && (had_only_head || begun.value("keep_head", false));
  FillIn(given.epochs, begun.at("epochs").get<int>());
  return {std::move(given), "the run in this OUTPUT began with it"};
}

}  // namespace shardline::run
