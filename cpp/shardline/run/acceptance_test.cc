#include "shardline/run/acceptance.h"

#include <atomic>
#include <set>

#include "shardline/storage/local/local.h"
#include "shardline/storage/objects.h"
#include "shardline/storage/paths/path.h"
#include "shardline/testing/helpers.h"
#include "shardline/testing/hooked_storage.h"
#include "shardline/testing/memory_storage.h"

namespace shardline::run {
namespace {

constexpr std::array kModelFiles = {"saved_model.pb", "variables/variables.index", "variables/data",
                                    "assets.extra/shardline.json"};

// Each of its files ends in its number.
void Finish(storage::Storage& storage, const Folder& run, bool is_decided) {
  const auto put = [&](const std::string& path, const std::string& mark = "") {
    storage::ReplaceObject(storage, path, mark + std::to_string(run.number));
  };
  put(run.Path(Item::kOptions), R"("eval_crop")");
  put(run.Path(Item::kDataset) + "/manifest.json");
  put(run.Path(Item::kCheckpoints) + "/step-0.npz");
  for (const char* file : kModelFiles) put(storage::Join(run.Path(Item::kModel), file));
  if (is_decided) {
    storage::ReplaceObject(storage, run.Path(Item::kDecision), R"({"accepted": true})");
    put(run.Path(Item::kUndecided));
  }
  put(run.Path(Item::kMetrics), R"("per_class")");
}

std::set<std::string> ModelsIn(storage::Storage& storage, const Folder& run) {
  std::set<std::string> numbers;
  for (const char* file : kModelFiles) {
    const std::string path = storage::Join(run.Path(Item::kModel), file);
    numbers.insert(storage::ReadIfPresent(storage, path).value_or("missing"));
  }
  return numbers;
}

// Returns whether it got through in that many changes.
bool SettleUntilCrash(storage::Storage& storage, const Folder& run, int changes) {
  std::atomic<int> left = changes;
  HookedStorage crashing(storage, [&](std::string_view operation, const std::string&) {
    const bool is_change = operation == "publish" || operation == "delete";
    if (is_change) --left;
    if (left < 0) throw Error(ErrorKind::kCancelled, "killed");
  });
  try {
    return Settle(crashing, run);
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), ErrorKind::kCancelled) << error.what();
    return false;
  }
}

void ExpectSafeAtEveryCrash(storage::Storage& storage, const std::string& root, bool is_decided) {
  using testing::ElementsAre;
  bool has_ended = false;
  for (int changes = 0; !has_ended; ++changes) {
    const Folder top{fmt::format("{}/{}-{}", root, is_decided, changes)};
    Finish(storage, top, false);
    Finish(storage, top.Next(), is_decided);
    has_ended = SettleUntilCrash(storage, top.Next(), changes);

    // In a bucket, a model is visibly absent while it changes.
    if (storage::Scheme(root).empty() ||
        storage.Stat(ModelFolder{top.Path(Item::kModel)}.Graph())) {
      const std::set<std::string> shown = ModelsIn(storage, top);
      ASSERT_THAT(shown, ElementsAre(testing::AnyOf("1", "2"))) << changes;
      const int meant = AcceptedRun(storage, top.output).value_or(Folder{"", 0}).number;
      EXPECT_TRUE(!is_decided || std::to_string(meant) == *shown.begin()) << changes;
    }

    ASSERT_TRUE(Settle(storage, top.Next())) << changes;
    const Folder first{top.output, 1, true};
    EXPECT_THAT(ModelsIn(storage, top), ElementsAre("2"));
    EXPECT_THAT(ModelsIn(storage, first), ElementsAre("1"));
    EXPECT_EQ(storage.Read({top.Path(Item::kDataset) + "/manifest.json"}).get(), "2");
    EXPECT_EQ(storage.Read({first.Path(Item::kDataset) + "/manifest.json"}).get(), "1");
    EXPECT_EQ(storage.Read({first.Path(Item::kMetrics)}).get(), R"("per_class"1)");
    EXPECT_TRUE(storage.Stat(first.Path(Item::kCheckpoints) + "/step-0.npz"));
  }
}

TEST(Acceptance, SurvivesACrashAtEveryStepInABucket) {
  for (const bool is_decided : {true, false}) {
    ExpectSafeAtEveryCrash(*storage::OpenMemory(), "gs://bucket", is_decided);
  }
}

TEST(Acceptance, LosesNothingOfTheUsers) {
  const auto storage = storage::OpenMemory();
  const Folder top{"gs://bucket/out"};
  const std::string log = top.Path(Item::kLogs) + "/cron.log";
  Finish(*storage, top, false);
  Finish(*storage, top.Next(), true);
  for (const char* text : {"first week", "second week"}) {
    storage::ReplaceObject(*storage, log, text);
    Accept(*storage, top.Next());
    EXPECT_EQ(storage->Read({log}).get(), text);
    EXPECT_EQ(storage->Read({top.Path(Item::kDataset) + "/manifest.json"}).get(), "2");
    storage->Delete(top.Next().Path(Item::kDataset) + "/manifest.json");
  }
  EXPECT_FALSE(top.HasCheckpoints(*storage));
}

TEST(Acceptance, TheNextRunFirstPutsBackAModelThatACrashLeftAbsent) {
  const auto storage = storage::OpenMemory();
  int absences = 0;
  for (int changes = 0; changes < 40; ++changes) {
    const Folder top{fmt::format("gs://bucket/{}", changes)};
    Finish(*storage, top, false);
    Finish(*storage, top.Next(), true);
    SettleUntilCrash(*storage, top.Next(), changes);
    absences += ModelsIn(*storage, top).contains("missing") ? 1 : 0;
    FinishAccepting(*storage, top.output);
    EXPECT_THAT(ModelsIn(*storage, top), testing::ElementsAre(testing::AnyOf("1", "2")));
  }
  EXPECT_GT(absences, 0);
}

TEST(Acceptance, SurvivesACrashAtEveryStepOnDisk) {
  const TempFolder folder;
  ExpectSafeAtEveryCrash(*storage::OpenLocal(), folder.path(), true);
}

}  // namespace
}  // namespace shardline::run
