#include "shardline/pack/pack.h"

#include <atomic>
#include <map>

#include "shardline/pack/committing/claim.h"
#include "shardline/pack/committing/commit.h"
#include "shardline/pack/committing/journal.h"
#include "shardline/pack/planning/planner.h"
#include "shardline/pack/writing/shard_writer.h"
#include "shardline/storage/local/local.h"
#include "shardline/testing/datasets.h"
#include "shardline/testing/helpers.h"
#include "shardline/testing/hooked_storage.h"
#include "shardline/testing/memory_storage.h"

namespace shardline::pack {
namespace {

using Files = std::map<std::string, std::string>;

class PackTest : public testing::Test {
 protected:
  PackTest() { Reset(); }

  void Reset() {
    store = storage::OpenMemory();
    for (int i = 0; i < 12; ++i) {
      storage::WriteObject(*store, fmt::format("/in/{}/{}.png", i % 2, i), GreyPng(i));
    }
    storage::WriteObject(*store, "/in/0/empty.png", "");
  }

  Report Run(const HookedStorage::Hook& hook = [](const auto&, const auto&) {}) {
    HookedStorage storage(*store, hook);
    return Pack(storage, options, quiet);
  }

  // All that must be the same on every run.
  Files Written() const {
    Files files;
    storage::ForEachObject(*store, {.prefix = "/ds/"}, [&](storage::ObjectInfo&& object) {
      if (object.path.starts_with("/ds/sources/")) return;
      files[object.path] = store->Read({object.path}).get();
    });
    return files;
  }

  Plan Planned() { return Planned(options); }

  Plan Planned(Options asked) {
    asked.dry_run = true;
    Plan plan = Pack(*store, asked, quiet).plan;
    plan.options.dry_run = false;
    return plan;
  }

  Files Unbroken() {
    Run();
    Files files = Written();
    Reset();
    return files;
  }

  // Fails every operation from the nth on, as a dead process or a full disk would, for each n.
  void DieAtEveryStep(const std::function<void()>& prepare) {
    const Files expected = Unbroken();
    for (int n = 0;; ++n) {
      Reset();
      prepare();
      const Files before = Written();
      std::atomic<int> operations = 0;
      try {
        Run([&](std::string_view, const std::string&) {
          if (operations++ >= n) throw Error(ErrorKind::kIo, "no space left");
        });
        EXPECT_GT(n, 50);
        return;
      } catch (const Error& error) {
        ASSERT_THAT(error.what(), testing::HasSubstr("no space left"));
      }
      if (const Files left = Written(); left.contains("/ds/manifest.json")) {
        ASSERT_TRUE(left == expected || left == before) << "died at " << n;
      }
      Run();
      ASSERT_TRUE(Written() == expected) << "died at " << n;
    }
  }

  std::unique_ptr<storage::Storage> store;
  Options options{.source = {.source = "/in"},
                  .dataset = "/ds",
                  .split = Shares{{1, 0, 0}},
                  .shards = 3,
                  .threads = 2};
  Progress quiet;
};

TEST_F(PackTest, ResumesFromAFailureAtEveryStep) {
  DieAtEveryStep([] {});
}

TEST_F(PackTest, AnOverwriteResumesFromAFailureAtEveryStep) {
  options.overwrite = true;
  DieAtEveryStep([&] {
    Options earlier = options;
    earlier.seed = 1;
    earlier.shards = 2;
    Pack(*store, earlier, quiet);
  });
}

TEST_F(PackTest, FinishedShardsAreNotFetchedAgain) {
  const auto fail_at_the_end = [](std::string_view, const std::string& path) {
    if (path == "/ds/rejected.jsonl") throw Error(ErrorKind::kIo, "stop");
  };
  EXPECT_THAT([&] { Run(fail_at_the_end); }, Fails(ErrorKind::kIo));
  Run([](std::string_view operation, const std::string& path) {
    EXPECT_FALSE(operation == "read" && path.ends_with(".png")) << path;
  });
}

TEST_F(PackTest, AFailedReadFailsTheJobAndIsNeverARejection) {
  const Files expected = Unbroken();
  const auto failing = [&](std::string_view operation, const std::string& path) {
    if (operation == "read" && path == "/in/1/5.png") throw Error(ErrorKind::kIo, "timed out");
  };
  EXPECT_THAT([&] { Run(failing); }, Fails(ErrorKind::kIo, "1/5.png: timed out"));
  EXPECT_FALSE(Written().contains("/ds/manifest.json"));
  Run();
  EXPECT_TRUE(Written() == expected);
}

TEST_F(PackTest, AShardWhoseUploadIsLostIsWrittenAgain) {
  const Files expected = Unbroken();
  std::atomic<bool> lost = false;
  Run([&](std::string_view operation, const std::string& path) {
    if (operation == "publish" && path.ends_with(".tfrecord") && !lost.exchange(true)) {
      throw Error(ErrorKind::kTransient, "the upload is gone");
    }
  });
  EXPECT_TRUE(lost && Written() == expected);
}

TEST_F(PackTest, AnObjectWhoseGzipEncodingIsDamagedIsRejected) {
  const Report report = Run([](std::string_view operation, const std::string& path) {
    if (operation == "read" && path == "/in/1/5.png") throw Error(ErrorKind::kData, "bad gzip");
  });
  EXPECT_EQ(report.dataset->manifest.rejected, (dataset::Tally{{"corrupt", 1}, {"empty", 1}}));
}

TEST_F(PackTest, AFileThatChangesAfterTheListingIsRejected) {
  const Report report = Run([&](std::string_view operation, const std::string& path) {
    if (operation != "published" || path != "/ds/sources/plan.json") return;
    store->Delete("/in/0/2.png");
    store->Delete("/in/0/4.png");
    storage::WriteObject(*store, "/in/0/4.png", GreyPng(99));
  });
  EXPECT_EQ(report.dataset->manifest.rejected, (dataset::Tally{{"changed", 2}, {"empty", 1}}));
}

TEST_F(PackTest, APackThatIsOverwrittenMeanwhileStopsAndHarmsNothing) {
  Options rival = options;
  rival.seed = 1;
  rival.overwrite = true;
  Files rivals_files;
  const auto take_over = [&](std::string_view operation, const std::string& path) {
    if (operation != "published" || path != "/ds/sources/plan.json") return;
    Pack(*store, rival, quiet);
    rivals_files = Written();
  };
  EXPECT_THAT([&] { Run(take_over); }, Fails(ErrorKind::kData, "taken over"));
  EXPECT_TRUE(Written() == rivals_files);
}

TEST_F(PackTest, NoManifestListsAShardThatIsNotThere) {
  const auto lose_a_shard = [&](std::string_view operation, const std::string& path) {
    if (operation == "published" && path.ends_with("00001-of-00003.receipt.json")) {
      store->Delete("/ds/train-00001-of-00003.tfrecord");
    }
  };
  EXPECT_THAT([&] { Run(lose_a_shard); }, Fails(ErrorKind::kData, "tfrecord is missing"));
  EXPECT_FALSE(Written().contains("/ds/manifest.json"));
}

TEST_F(PackTest, AResumedPackTakesFilesThatHaveBecomeReadable) {
  const Files expected = Unbroken();
  const auto deny_then_die = [](std::string_view operation, const std::string& path) {
    if (operation == "read" && path == "/in/1/5.png") throw Error(ErrorKind::kPermission, "no");
    if (operation == "published" && path == "/ds/rejected.jsonl") throw Error(ErrorKind::kIo, "x");
  };
  EXPECT_THAT([&] { Run(deny_then_die); }, Fails(ErrorKind::kIo));
  EXPECT_THAT(Written()["/ds/rejected.jsonl"], testing::HasSubstr("unreadable"));
  Run();
  EXPECT_TRUE(Written() == expected);
}

TEST_F(PackTest, WritesAgainTheShardThatADeadTwinDropped) {
  const Files expected = Unbroken();
  const Plan plan = Planned();
  std::atomic<bool> twin_came = false;
  std::atomic<int> receipts = 0;
  Run([&](std::string_view operation, const std::string& path) {
    if (operation == "read" && path == "/in/1/5.png" && !twin_came) {
      throw Error(ErrorKind::kPermission, "no");
    }
    if (operation == "published" && path.ends_with(".receipt.json")) ++receipts;
    if (operation == "list" && path == "/ds/" && receipts == 3 && !twin_came.exchange(true)) {
      Begin(*store, plan);
    }
  });
  EXPECT_TRUE(twin_came && Written() == expected);
}

TEST_F(PackTest, ALateRepeatOfAJobsClaimOverwritesNothing) {
  options.overwrite = true;
  const Plan plan = Planned();
  EXPECT_TRUE(Begin(*store, plan, {}, "first").NeedsWriting());
  Run();
  const Files committed = Written();
  EXPECT_TRUE(Begin(*store, plan, {}, "first").up_to_date);
  EXPECT_TRUE(Written() == committed);
  EXPECT_TRUE(Begin(*store, plan, {}, "second").NeedsWriting());
  EXPECT_TRUE(Written().empty());
}

TEST_F(PackTest, AManifestThatArrivesAfterItsOverwriteIsWithdrawn) {
  Options rival = options;
  rival.seed = 1;
  rival.overwrite = true;
  const Plan rivals_plan = Planned(rival);
  const auto take_over = [&](std::string_view operation, const std::string& path) {
    if (operation == "publish" && path == "/ds/manifest.json") Begin(*store, rivals_plan);
  };
  EXPECT_THAT([&] { Run(take_over); }, Fails(ErrorKind::kData, "taken over"));
  EXPECT_TRUE(Written().empty());
}

TEST_F(PackTest, AShardThatArrivesAfterAnotherCommitIsWithdrawn) {
  options.shards = 1;
  Options rival = options;
  rival.shards = 2;
  rival.overwrite = true;
  Files rivals_files;
  const auto take_over = [&](std::string_view operation, const std::string& path) {
    if (operation != "publish" || !path.ends_with(".tfrecord")) return;
    Pack(*store, rival, quiet);
    rivals_files = Written();
  };
  EXPECT_THAT([&] { Run(take_over); }, Fails(ErrorKind::kData, "taken over"));
  EXPECT_TRUE(Written() == rivals_files);
}

TEST_F(PackTest, AJournalCannotDeleteOutsideItsFolder) {
  const TempFolder folder;
  const auto disk = storage::OpenLocal();
  const auto other = storage::WriteObject(*disk, folder / "other", "mine");
  Journal(*disk, folder / "ds").Transact([&](const Journal::State&) {
    return Intent{{{"../other", other.version}}};
  });
  EXPECT_TRUE(disk->Stat(other.path));
}

TEST_F(PackTest, AnEntryMayBeAByteRange) {
  const std::string image = GreyPng(7);
  storage::WriteObject(*store, "/archive", "head" + image + "tail");
  const source::Entry entry{.name = "a.png",
                            .path = "/archive",
                            .version = source::VersionOfContent(image),
                            .size = image.size(),
                            .offset = 4,
                            .labels = {"a"}};
  options.shards = 1;
  options.format = image::Format::kPng;
  Summary summary;
  summary.Add(entry, options);
  const Plan plan = MakePlan(*store, options, {}, summary);
  Begin(*store, plan);
  ShardWriter(*store, plan, quiet).Write(Assign(entry, plan), {entry});
  EXPECT_EQ(Commit(*store, plan, quiet).dataset->manifest.Packed(), 1);
}

}  // namespace
}  // namespace shardline::pack
