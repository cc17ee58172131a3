#include "shardline/advise/names.h"
#include "shardline/commands/cloud/training_plan.h"
#include "shardline/commands/config.h"
#include "shardline/run/folder.h"
#include "shardline/storage/objects.h"
#include "shardline/testing/datasets.h"
#include "shardline/testing/helpers.h"
#include "shardline/testing/memory_storage.h"

namespace shardline::commands {
namespace {

using testing::ElementsAre;

class Jobs : public testing::Test {
 protected:
  Outcome Do(std::string_view name, const Json& arguments) {
    const CommandInfo& command = *FindCommand(name);
    return commands::Run(command, WithConfig(*storage_, command, arguments), *storage_, progress_);
  }

  // As Python calls a cloud command back.
  Json Planned(std::string_view name, const Json& arguments) {
    const Json facts = {{"quota", Json::object()}, {"has_tensorflow_for_tpus", true}};
    const Json job = *Do(name, arguments).job;
    return commands::Run(*FindCommand(name), job.at("arguments"), *storage_, progress_, facts).json;
  }

  void Put(const std::string& path, std::string_view bytes) {
    storage::WriteObject(*storage_, path, bytes);
  }

  void AddImages(const std::string& name) {
    for (int i = 0; i < 10; ++i) Put(fmt::format("gs://b/raw/{}/{}.png", name, i), GreyPng(i));
  }

  // The OUTPUT that `run` trains in, here or in the cloud.
  std::string RunsIn(bool cloud, Json arguments = Json::object()) {
    arguments.update({{"source", "gs://b/raw"}, {"output", "gs://b/out"}, {"resize", "keep"}});
    if (!cloud) return Do("run", arguments).job->at("request").at("output");
    arguments.update({{"project", "p"}, {"region", "us-central1"}, {"accelerator", "cpu"}});
    return Planned("run", arguments).at("train").at("output");
  }

  TrainingPlan Plan(const std::string& accelerator, run::Request train = {}) {
    train.dataset = "gs://b/ds";
    train.output = "gs://b/out";
    const advise::Workload images = {.images = 1'000'000, .image_width = 341, .image_height = 256};
    return PlanTraining(*storage_, advise::LoadCatalogue(""), train,
                        {.place = {"p", "us-central1"}, .accelerator = accelerator}, images, {});
  }

  std::unique_ptr<storage::Storage> storage_ = storage::OpenMemory();
  Progress progress_;
};

TEST_F(Jobs, ACloudPlanNamesItsModelAndKeepsOneThatWasBegun) {
  EXPECT_EQ(Plan("auto").train.options.model, "dinov2-base");
  const Json first_release =
      run::StoredValues(Plan("v100:1", {.options = {"small"}}).train.options);
  Put("gs://b/out/options.json", CompactJson(first_release));
  EXPECT_EQ(run::StoredValues(Plan("v100:1").train.options), first_release);
  EXPECT_TRUE(Plan("v100:1", {.runtime = {.restart = true}}).train.options.keep_head);
}

// A key beyond these would change every fingerprint, and orphan every checkpoint.
TEST(Declarations, OptionsAddedSinceTheFirstReleaseSayWhatWasInForceBefore) {
  const auto always_written = [](const Json& declared) {
    std::vector<std::string> keys;
    for (const Json& option : declared) {
      if (!option.contains("former")) keys.push_back(option.at("stored_key"));
    }
    return keys;
  };
  EXPECT_THAT(
      always_written(Declarations().at("options")),
      ElementsAre("model", "weights", "freeze_backbone", "epochs", "size", "batch_size", "seed",
                  "augment", "flip", "eval_crop", "mixup", "cutmix", "optimizer", "learning_rate",
                  "warmup_epochs", "weight_decay", "label_smoothing", "class_weights", "patience"));
  const Json runtime = Declarations().at("runtime");  // Nothing compares these, so all are written.
  EXPECT_EQ(always_written(runtime).size(), runtime.size());
  EXPECT_EQ(CompactJson(pack::ContentOptions({.split_by = pack::SplitBy::kPath})),
            R"({"split":null,"stratify":false,"resize":"keep","format":"jpeg","quality":90,)"
            R"("shards":null,"seed":0})");
}

TEST_F(Jobs, RunFoldersFollowOneRuleHereAndInTheCloud) {
  const auto both_choose = [&](const std::string& output, const Json& arguments = Json::object()) {
    EXPECT_EQ(RunsIn(true, arguments), output);
    EXPECT_EQ(RunsIn(false, arguments), output);  // This one packs.
  };
  AddImages("cat");
  AddImages("dog");
  both_choose("gs://b/out");
  both_choose("gs://b/out", {{"epochs", 3}});
  AddImages("emu");
  both_choose("gs://b/out/run-0002");
  both_choose("gs://b/out/run-0002");
  both_choose("gs://b/out/run-0003", {{"seed", 1}});
  both_choose("gs://b/out/run-0003", {{"seed", 2}, {"overwrite", true}});
  Put("gs://b/out/run-0007/options.json", R"({"eval_crop": "center"})");
  Put("gs://b/out/run-0007/metrics.json", R"({"per_class": {}})");  // Its dataset was deleted.
  Put("gs://b/out/run-9/metrics.json", "{}");                       // Not a name of ours.
  both_choose("gs://b/out/run-0008");
}

TEST_F(Jobs, APileIsListedOnceAndPackedAgainOnlyIfItChanged) {
  struct Stages : Progress {
    void Begin(std::string_view stage, std::uint64_t /*total*/) override {
      all.emplace_back(stage);
    }
    std::vector<std::string> all;
  };
  const auto embed = [&] {
    Stages stages;
    commands::Run(*FindCommand("embed"), {{"dataset", "gs://b/raw"}, {"folder", "gs://b/out"}},
                  *storage_, stages);
    return stages.all;
  };
  AddImages("cat");
  EXPECT_THAT(embed(), ElementsAre("Listing", "Packing"));
  EXPECT_THAT(embed(), ElementsAre("Listing"));
  AddImages("dog");
  EXPECT_THAT(embed(), ElementsAre("Listing", "Packing"));
  EXPECT_EQ(dataset::Open(*storage_, "gs://b/out/.images").manifest.Packed(), 20);
}

TEST_F(Jobs, OnlyANewDatasetIsRecodedUnasked) {
  const auto both_choose = [&](const run::Folder& folder, bool recodes, Json arguments) {
    EXPECT_EQ(RunsIn(true, arguments), folder.Path());
    arguments.update({{"source", "gs://b/raw"}, {"output", "gs://b/out"}, {"resize", "keep"}});
    Json cloud = {{"project", "p"}, {"region", "us-central1"}, {"accelerator", "cpu"}};
    cloud.update(arguments);
    EXPECT_EQ(Planned("run", cloud).at("run").at("options").contains("progressive"), recodes);
    EXPECT_EQ(RunsIn(false, arguments), folder.Path());
    EXPECT_EQ(folder.SavedPlan(*storage_)->options.progressive == pack::Progressive::kBaseline,
              recodes);
  };
  const run::Folder first{"gs://b/out"};
  AddImages("cat");
  both_choose(first, false, {{"progressive", "keep"}});  // As the first release packed it.
  both_choose(first, false, Json::object());
  AddImages("dog");
  both_choose(first.Next(), true, Json::object());
  both_choose(first.Next(), true, Json::object());
  both_choose(first.Next().Next(), false, {{"progressive", "keep"}});
  both_choose(first.Next().Next(), true, {{"overwrite", true}});
}

TEST_F(Jobs, ANewRunReusesTheImagesOfTheOneBefore) {
  AddImages("cat");
  RunsIn(false);
  AddImages("dog");
  const Json job = *Do("run", {{"source", "gs://b/raw"}, {"output", "gs://b/out"}}).job;
  EXPECT_EQ(job.at("pack").at("reused"), 10);
}

TEST_F(Jobs, ANewRunReusesImagesPastARunThatWasNeverPacked) {
  AddImages("cat");
  RunsIn(false);
  AddImages("dog");
  storage_->Delete(RunsIn(false) + "/dataset/manifest.json");
  AddImages("emu");
  const Json job = *Do("run", {{"source", "gs://b/raw"}, {"output", "gs://b/out"}}).job;
  EXPECT_EQ(job.at("request").at("output"), "gs://b/out/run-0003");
  EXPECT_EQ(job.at("pack").at("reused"), 10);
}

TEST_F(Jobs, ADeepAuditFindsTheFeaturesOfItsRun) {
  AddImages("cat");
  for (const auto& [run, features] : {std::pair("gs://b/out", "gs://b/out/features"),
                                      {"gs://b/out/run-0002", "gs://b/out/features"},
                                      {"gs://b/run-cats", "gs://b/run-cats/features"}}) {
    const std::string dataset = fmt::format("{}/dataset", run);
    Do("pack", {{"source", "gs://b/raw"}, {"dataset", dataset}});
    Put(fmt::format("{}/options.json", run), "{}");
    EXPECT_EQ(Do("audit", {{"dataset", dataset}, {"deep", true}}).job->at("request").at("output"),
              features);
  }
}

TEST_F(Jobs, ACloudPlanFitsTheBatchAndTheDeviceToItsMachine) {
  const TrainingPlan gpus = Plan("v100:8");
  EXPECT_EQ(gpus.train.options.batch_size, 8 * 32);
  EXPECT_EQ(gpus.train.runtime.device, "gpu");
  EXPECT_EQ(Plan("tpu-v2:8").train.runtime.tpu, "local");
  EXPECT_EQ(Plan("tpu-v2:32").train.runtime.tpu, "pod");
  EXPECT_THAT([&] { Plan("v100:8", {.options = {.batch_size = 100}}); },
              Fails(ErrorKind::kUsage, "Try 104"));
  EXPECT_THAT([&] { Plan("tpu-v2:8", {.runtime = {.precision = "float16"}}); },
              Fails(ErrorKind::kUsage, "--precision float16"));

  EXPECT_EQ(Plan("tpu-v2:32", {.options = {.policy = "rand"}}).train.runtime.backend, "jax");
  EXPECT_EQ(Plan("tpu-v6e:4").train.runtime.backend, "jax");
  EXPECT_EQ(Plan("tpu-v5e:4").train.runtime.backend, "auto");
  EXPECT_THAT([&] { Plan("tpu-v2:32", {.runtime = {.backend = "tensorflow"}}); },
              Fails(ErrorKind::kUsage, "needs an --image"));
  EXPECT_THAT([&] { Plan("tpu-v6e:4", {.runtime = {.backend = "tensorflow"}}); },
              Fails(ErrorKind::kUsage, "TensorFlow cannot drive"));

  const TrainingPlan chosen = Plan("auto", {.options = {.model = "resnet50"}});
  ASSERT_TRUE(chosen.estimate);
  EXPECT_TRUE(chosen.estimate->fits);
  EXPECT_EQ(chosen.train.options.batch_size % chosen.machine.devices, 0);
  EXPECT_FALSE(chosen.reasons.empty());
}

// The source does not exist, so a listing would fail in another way.
TEST_F(Jobs, ACloudRunIsCheckedAndAsksForItsFactsBeforeAnyListing) {
  const auto ask = [&](Json arguments) {
    arguments.update({{"source", "gs://b/raw"},
                      {"output", "gs://b/out"},
                      {"project", "p"},
                      {"region", "us-central1"}});
    return *Do("run", arguments).job;
  };
  EXPECT_FALSE(ask({{"mixup", 1}}).at("metrics").empty());  // A GPU may be chosen, and take steps.
  EXPECT_TRUE(ask({{"accelerator", "t4"}}).at("metrics").empty());
  const auto refuses = [&](const Json& arguments, const char* words) {
    EXPECT_THAT([&] { ask(arguments); }, Fails(ErrorKind::kUsage, words));
  };
  refuses({{"workers", 2}}, "needs a named --accelerator");
  refuses({{"model", "nets:build"}}, "is unknown");
  refuses({{"accelerator", "v100:8"}, {"batch_size", 100}}, "Try 104");
  refuses({{"accelerator", "tpu-v2:32"}, {"spot", true}}, "--spot");
}

TEST(Models, TheSpellingOfANameGivesItsKind) {
  for (const auto& [model, kind] : {std::pair("small", "built_in"),
                                    {"resnet50_v1.5", "built_in"},
                                    {"ResNet50", "application"},
                                    {"a:b:c", "application"},
                                    {"my_nets.wide:build", "function"},
                                    {"__main__:<lambda>(...)", "function"},
                                    {"resnet_18_imagenet", "preset"},
                                    {"hf://timm/resnet18.a1_in1k", "preset"},
                                    {"./presets/a:b", "preset"}}) {
    EXPECT_EQ(advise::NameOf(advise::KindOfModel(model)), kind) << model;
  }
}

TEST_F(Jobs, ArgumentsWinOverAConfigFileAndListsAddUp) {
  Put("/c.toml", R"(
    format = "png"  # submit has no such flag
    epochs = 2
    no-flip = true
    [train]
    epochs = 3
    size = 32
    [submit]
    accelerator = "cpu"
    label = { team = "maps" }
  )");
  const Json job = Planned("submit", {{"dataset", "gs://b/ds"},
                                      {"output", "gs://b/out"},
                                      {"config", "/c.toml"},
                                      {"project", "p"},
                                      {"region", "us-central1"},
                                      {"dry_run", true},
                                      {"size", "48"},
                                      {"label", Json::array({"a=b"})}});
  const Json& options = job.at("train").at("options");
  EXPECT_EQ(Json({options["epochs"], options["size"], options["flip"]}), Json({3, 48, false}));
  EXPECT_EQ(job.at("vertex").at("label"), Json({{"team", "maps"}, {"a", "b"}}));
}

TEST_F(Jobs, AHugeConfigFileIsRefusedUnread) {
  Put("/huge.toml", std::string(1'000'001, '#'));
  EXPECT_THAT([&] { Do("advise", {{"config", "/huge.toml"}}); },
              Fails(ErrorKind::kUsage, "the limit is 1.0 MB"));
}

}  // namespace
}  // namespace shardline::commands
