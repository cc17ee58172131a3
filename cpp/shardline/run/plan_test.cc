#include "shardline/run/plan.h"

#include "shardline/run/folder.h"
#include "shardline/storage/objects.h"
#include "shardline/testing/helpers.h"
#include "shardline/testing/memory_storage.h"

namespace shardline::run {
namespace {

TEST(Recipes, DependOnTheModelAndGiveWayToOptions) {
  const TrainOptions small = WithRecipe({}, "");
  EXPECT_EQ(std::tuple(small.model, small.epochs, small.size.ToText(), small.batch_size),
            std::tuple("small", 20, "64", 32));
  EXPECT_EQ(small.warmup_epochs, 2);
  EXPECT_EQ(small.learning_rate, std::nullopt);

  const TrainOptions other = WithRecipe({.model = "resnet50", .optimizer = "sgd"}, "");
  EXPECT_EQ(std::tuple(other.epochs, other.size.ToText(), other.batch_size),
            std::tuple(10, "224", 64));
  EXPECT_EQ(other.weight_decay, 1e-4);

  const TrainOptions brief = WithRecipe({.epochs = 4, .label_smoothing = 0}, "imagenet");
  EXPECT_EQ(std::tuple(brief.model, brief.weights), std::tuple("resnet50_v1.5", "none"));
  EXPECT_EQ(brief.warmup_epochs, 2);  // Its usual 5 would be the whole run.
  EXPECT_EQ(brief.label_smoothing, 0);
}

TEST(AutoModel, FollowsTheImagesAndTheDevice) {
  using advise::Kind;
  const auto chosen = [](const TrainOptions& given, const Facts& facts) {
    const TrainOptions options = WithRecipe(ChooseModel(given, facts).options, "");
    return fmt::format("{} {} {}{}", options.model, options.size.ToText(), options.epochs,
                       options.keep_head ? " keep" : "");
  };
  const Facts photos{Kind::kCpu, 5000, 300};
  EXPECT_EQ(chosen({}, photos), "dinov2-small 112 0");
  EXPECT_EQ(chosen({.epochs = 2, .size = {224}}, photos), "dinov2-small 224 2 keep");
  EXPECT_EQ(chosen({}, {Kind::kGpu, 5000, 300}), "dinov2-base 224 5 keep");
  EXPECT_EQ(chosen({.freeze_backbone = true}, {Kind::kGpu}), "dinov2-base 224 0");
  EXPECT_EQ(chosen({}, {Kind::kTpu, 5'000'000, 300}), "efficientnetv2s 224 2 keep");
  EXPECT_EQ(chosen({.size = {224, 160}}, photos), "dinov2-small 224x160 0");
  EXPECT_EQ(chosen(
                {
                    .train_size = {160},
                },
                {Kind::kGpu}),
            "hf://timm/resnet50.a1_in1k 224 5 keep");
  EXPECT_EQ(chosen({.weights = "none"}, photos), "small 64 20");
  EXPECT_EQ(chosen({.size = {64}}, photos), "small 64 20");
  EXPECT_EQ(chosen({}, {Kind::kCpu, 500, 28}), "dinov2-small 112 0");
  EXPECT_EQ(chosen({.weights = "none"}, {Kind::kCpu, 60'000, 28}), "small 28 6");
  EXPECT_EQ(chosen({.model = "resnet50"}, {Kind::kCpu, 500, 28}), "resnet50 224 10");
}

TEST(AutoModel, ClimbsHigherWithAnAcceleratorOrTimeToSpend) {
  using advise::Kind;
  const auto ladder = [](const TrainOptions& given, const Facts& facts, bool has_limit = false) {
    std::string text;
    for (const Json& step : ChooseModel(given, facts, has_limit).steps) {
      for (const char* key : {"model", "size", "epochs", "tune"}) {
        if (step.at("options").contains(key)) text += CompactJson(step.at("options").at(key)) + " ";
      }
      text += "|";
    }
    return text;
  };
  const Facts photos{Kind::kCpu, 5000, 400};
  EXPECT_EQ(ladder({}, photos), "0 |196 |");
  EXPECT_EQ(ladder({}, photos, true), R"(0 |224 |"dinov2-base" |336 |5 |1 |)");
  EXPECT_EQ(ladder({}, {Kind::kGpu, 5000, 400}), "0 |5 |1 |");
  EXPECT_EQ(ladder({}, {Kind::kCpu, 60'000, 28}), R"(0 |"small" 28 6 1 |)");
  EXPECT_EQ(ladder({.epochs = 3, .size = {112}}, photos), "|");
  EXPECT_EQ(ladder({.mixup = 0.2}, {Kind::kGpu, 5000, 400}), "|");
  EXPECT_EQ(ladder({.model = "small"}, photos), "");
}

TEST(Requests, SurviveTheWayToPythonAndBack) {
  const Request request = {
      .dataset = "/ds\xff",
      .output = "/out",
      .options = {.size = {96, 128}, .no_flip = true, .label_smoothing = 0, .ema = 0.9},
      .runtime = {.checkpoint_every = 0, .outage = 1.5, .restart = true, .score_train = 0}};
  const Json json = RequestToJson(request);
  EXPECT_EQ(json.at("given").size(), 4);
  EXPECT_EQ(RequestToJson(RequestFromJson(json)), json);
}

TEST(Requests, KeepTuningOfTheWholeNetwork) {
  Request request = {.dataset = "/ds", .output = "/out"};
  request.options.tune = 1;
  EXPECT_EQ(RequestFromJson(RequestToJson(request)).options.tune, 1);
}

TEST(Requests, AnEarlierRunLendsItsModelAndSize) {
  const auto storage = storage::OpenMemory();
  storage::WriteObject(*storage, "gs://b/old/model/assets.extra/shardline.json",
                       R"({"model": "resnet50", "size": [96, 64]})");
  const auto checked = [&](const std::string& weights) {
    return Checked(*storage, {.dataset = "/ds", .output = "/out", .options = {"", weights}});
  };
  const Request request = checked("gs://b/old/");
  EXPECT_EQ(std::tuple(request.options.model, request.options.size.ToText(), request.earlier_model),
            std::tuple("resnet50", "96x64", "gs://b/old/model"));
  EXPECT_TRUE(request.inherits_model);
  EXPECT_THAT([&] { checked("gs://b/none"); }, Fails(ErrorKind::kUsage, "no trained model"));
}

TEST(Plans, TheDefaultBatchGrowsWithTheDevicesUntilTheRunHasBegun) {
  const auto storage = storage::OpenMemory();
  Request request = {.output = "/out", .options = {"resnet50"}};
  const auto batch_on = [&](int devices) {
    return MakePlan(*storage, request, {.devices = devices}).options.batch_size;
  };
  EXPECT_EQ(std::tuple(batch_on(1), batch_on(2), batch_on(8)), std::tuple(64, 64, 256));
  storage::WriteObject(*storage, Folder{"/out"}.Path(Item::kOptions),
                       R"({"model": "resnet50", "batch_size": 256})");
  EXPECT_EQ(batch_on(1), 256);
  EXPECT_THAT([&] { batch_on(3); }, Fails(ErrorKind::kUsage, "Try 258"));
  request.runtime.restart = true;
  EXPECT_EQ(batch_on(1), 64);
}

}  // namespace
}  // namespace shardline::run
