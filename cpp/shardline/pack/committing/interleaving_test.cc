// Packs that share a folder, paused and killed between any two storage operations while their
// source changes. SHARDLINE_INTERLEAVINGS sets how many seeds each test tries.

#include <algorithm>
#include <deque>
#include <map>
#include <set>

#include "shardline/base/random.h"
#include "shardline/base/text/text.h"
#include "shardline/dataset/verify.h"
#include "shardline/pack/committing/claim.h"
#include "shardline/pack/committing/commit.h"
#include "shardline/pack/planning/planner.h"
#include "shardline/pack/writing/shard_writer.h"
#include "shardline/pack/writing/sources_file.h"
#include "shardline/testing/datasets.h"
#include "shardline/testing/helpers.h"
#include "shardline/testing/hooked_storage.h"
#include "shardline/testing/memory_storage.h"
#include "shardline/testing/scheduler.h"

namespace shardline::pack {
namespace {

using Versions = std::map<std::string, std::string>;

// Like a disk, it knows no checksum but that of what it has just published.
class WithoutChecksums final : public storage::Storage {
 public:
  explicit WithoutChecksums(storage::Storage& inner) : inner_(inner) {}

  std::unique_ptr<storage::Listing> List(const storage::ListRequest& request) override {
    auto pages = std::make_unique<Pages>();
    pages->inner = inner_.List(request);
    return pages;
  }
  std::optional<storage::ObjectInfo> Stat(const std::string& path) override {
    auto object = inner_.Stat(path);
    if (object) object->crc32c.reset();
    return object;
  }
  std::future<std::string> Read(const storage::ReadRequest& request) override {
    return inner_.Read(request);
  }
  std::unique_ptr<storage::Writer> Create(const std::string& path) override {
    return inner_.Create(path);
  }
  void Delete(const std::string& path) override { inner_.Delete(path); }

 private:
  struct Pages final : storage::Listing {
    std::optional<storage::ListPage> Next() override {
      auto page = inner->Next();
      if (!page) return page;
      for (storage::ObjectInfo& object : page->objects) object.crc32c.reset();
      return page;
    }
    std::unique_ptr<storage::Listing> inner;
  };

  storage::Storage& inner_;
};

class Interleaving {
 public:
  Interleaving(std::uint64_t seed, bool overwrites) : random_{seed}, overwrites_(overwrites) {
    for (int i = 0; i < kImages; ++i) storage::WriteObject(*store_, ImagePath(i), GreyPng(i));
    for (int i = 0; i < 3; ++i) ToggleAnImage();
  }

  void Run() {
    std::deque<Packer> packers(2 + random_.Below(2));
    Scheduler scheduler;
    for (Packer& packer : packers) {
      if (overwrites_ && &packer != &packers.front()) {
        packer.options.overwrite = random_.Below(3) > 0;
        packer.options.seed = random_.Below(2);
        packer.options.shards = 1 + random_.Below(2);
      }
      packer.process = &scheduler.Spawn([&](Scheduler::Process&) { RunPacker(packer); });
    }
    bool killed = false;
    const auto ended = [](const Packer& packer) { return packer.process->ended(); };
    while (!std::ranges::all_of(packers, ended) && !testing::Test::HasFailure()) {
      Packer& packer = packers[random_.Below(packers.size())];
      if (ended(packer)) continue;
      RunForAWhile(packer);
      if (!ended(packer) && random_.Below(12) == 0) {
        packer.process->Kill();
        killed = true;
      }
      if (random_.Below(2) == 0) ToggleAnImage();
    }
    if (testing::Test::HasFailure()) return;
    if (!killed && store_->Stat(kManifest)) CheckThatNoStrayRemains();
    CheckThatOneMorePackFinishes();
  }

 private:
  static constexpr int kImages = 8;
  static constexpr auto kManifest = "/ds/manifest.json";

  struct Packer {
    Options options{.source = {.source = "/in"},
                    .dataset = "/ds",
                    .split = Shares{{1, 0, 0}},
                    .format = image::Format::kPng,
                    .shards = 2,
                    .max_rejected = 1,  // Any number of reads may fail.
                    .threads = 1};
    Scheduler::Process* process = nullptr;
    std::string next_operation;
    std::string next_path;
    int overwrites_known = 0;  // As of its last look at the journal.
  };

  static std::string ImagePath(std::uint64_t i) { return fmt::format("/in/{}.png", i); }

  // Image 1 stays readable, so that train is never empty.
  void ToggleAnImage() {
    const std::string path = ImagePath(random_.Below(3) == 0 ? 0 : 2 + random_.Below(kImages - 2));
    if (overwrites_ && random_.Below(10) == 0) {
      store_->Delete(path);
      storage::WriteObject(*store_, path, GreyPng(random_.Below(256)));
    } else if (faults_.erase(path) == 0) {
      faults_[path] = random_.Below(2) == 0 ? ErrorKind::kPermission : ErrorKind::kChanged;
    }
  }

  // The steps one after another, as on Beam. Pack itself runs them on several threads.
  Report PackInSteps(storage::Storage& storage, const Options& options) {
    std::vector<source::Entry> entries;
    Summary summary;
    for (int i = 0; i < kImages; ++i) {
      const storage::ObjectInfo file = store_->Stat(ImagePath(i)).value();
      entries.push_back({.name = file.path.substr(4),
                         .path = file.path,
                         .version = file.version,
                         .size = file.size,
                         .labels = {i % 2 == 0 ? "even" : "odd"}});
      // Alone in its split, which is left out whenever it is unreadable.
      if (i == 0) entries.back().split = dataset::Split::kTest;
      summary.Add(entries.back(), options);
    }
    const Plan plan = MakePlan(storage, options, {}, summary);
    if (auto finished = Begin(storage, plan).dataset) return {plan, finished, true};
    ShardWriter writer(storage, plan, quiet_);
    for (const dataset::ShardId& shard : dataset::AllShards(plan.shards)) {
      std::vector<source::Entry> assigned = entries;
      std::erase_if(assigned, [&](const auto& entry) { return Assign(entry, plan) != shard; });
      writer.Write(shard, assigned);
    }
    return Commit(storage, plan, quiet_);
  }

  void RunPacker(Packer& packer) {
    WithoutChecksums disk(*store_);
    HookedStorage storage(on_disk_ ? disk : *store_, [&](auto operation, const std::string& path) {
      if (operation == "create" || operation == "append" || operation == "published") return;
      packer.next_operation = operation;
      packer.next_path = path;
      packer.process->Yield();
      if (operation == "stat" && path.starts_with("/ds/sources/journal/")) {
        packer.overwrites_known = overwrites_done_;
      }
      if (const auto fault = faults_.find(path); fault != faults_.end()) {
        throw Error(fault->second, "not now");
      }
    });
    try {
      const Report report = PackInSteps(storage, packer.options);
      EXPECT_TRUE(report.dataset->manifest == dataset::Open(*store_, "/ds").manifest);
      EXPECT_EQ(report.plan.fingerprint, ReadSavedPlan(*store_, "/ds").value().fingerprint);
      CheckTheDataset();
    } catch (const Error& error) {
      EXPECT_THAT(error.what(),
                  testing::ContainsRegex(overwrites_ ? "same command again|other inputs|taken over"
                                                     : "same command again"));
    }
  }

  // It stops most often just before a change, where a pause does the most harm.
  void RunForAWhile(Packer& packer) {
    const std::uint64_t odds = random_.Below(3) == 0 ? 60 : 8;
    while (!packer.process->ended() && !testing::Test::HasFailure()) {
      packer.process->Step();
      Watch(packer);
      const bool deletes = packer.next_operation == "delete";
      const bool publishes = packer.next_operation == "publish";
      if (random_.Below(deletes ? odds / 2 : odds * (publishes ? 1 : 8)) == 0) return;
    }
  }

  // After every storage operation.
  void Watch(const Packer& packer) {
    const auto manifest = store_->Stat(kManifest);
    if (!committed_.empty() && !manifest) {
      ASSERT_TRUE(overwrites_) << "the manifest was removed";
      committed_.clear();
      ++overwrites_done_;
    }
    for (const auto& [path, version] : committed_) {
      ASSERT_EQ(store_->Stat(path).value_or(storage::ObjectInfo()).version, version) << path;
    }
    if (!manifest || manifest->version == last_manifest_) return;
    last_manifest_ = manifest->version;
    // A pack that is paused just before its manifest, and overwritten, commits nothing by it.
    if (packer.overwrites_known != overwrites_done_) return;
    CheckTheDataset();
    committed_ = FilesOfTheDataset();
  }

  // All but the journal, and strays that neither the manifest nor the plan names.
  Versions FilesOfTheDataset() {
    const dataset::Dataset found = dataset::Open(*store_, "/ds");
    std::set<std::string> files = {"manifest.json",     "rejected.jsonl",
                                   "dataset_info.json", "features.json",
                                   "sources/plan.json", "image.class.label.labels.txt"};
    for (const auto& shard : dataset::AllShards(ReadSavedPlan(*store_, "/ds").value().shards)) {
      files.insert({shard.ReceiptFile(), shard.SourcesFile()});
      if (found.manifest.splits[shard.split].shards.empty()) continue;
      files.insert({shard.RecordsFile(), shard.IndexFile()});
    }
    Versions versions;
    for (const std::string& file : files) {
      const auto object = store_->Stat(found.PathOf(file));
      EXPECT_TRUE(object) << file;
      if (object) versions[object->path] = object->version;
    }
    return versions;
  }

  // It verifies, and its list of inputs and its list of rejections tell the same story.
  void CheckTheDataset() {
    const dataset::Dataset found = dataset::Open(*store_, "/ds");
    ASSERT_THAT(dataset::Verify(*store_, found, {.threads = 1}, quiet_), testing::IsEmpty());
    const std::optional<Plan> plan = ReadSavedPlan(*store_, "/ds");
    ASSERT_TRUE(plan);
    const auto read = [&](std::string_view file) {
      return storage::ReadIfPresent(*store_, found.PathOf(file)).value_or("");
    };
    const std::string rejected = read(dataset::kRejectedFile);
    int inputs = 0;
    for (const dataset::ShardId& shard : dataset::AllShards(plan->shards)) {
      ReadSourcesLines(read(shard.SourcesFile()), "sources", [&](const InputLine& input) {
        ++inputs;
        const std::string line = fmt::format(R"({}","reason":"{})", input.name, input.reason);
        EXPECT_EQ(rejected.find(line) != std::string::npos, input.rejected) << input.name;
        const bool left_out = found.manifest.splits[shard.split].shards.empty();
        const std::string records = left_out ? "" : read(shard.RecordsFile());
        EXPECT_EQ(records.find(input.name) == std::string::npos, input.rejected) << input.name;
      });
    }
    EXPECT_EQ(inputs, kImages);
  }

  // A pack that lives withdraws whatever it published too late. If it dies, the next one does.
  void CheckThatNoStrayRemains() {
    const Versions files = FilesOfTheDataset();
    storage::ForEachObject(*store_, {.prefix = "/ds/"}, [&](storage::ObjectInfo&& object) {
      EXPECT_TRUE(files.contains(object.path) || object.path.starts_with("/ds/sources/journal/"))
          << object.path;
    });
  }

  void CheckThatOneMorePackFinishes() {
    Packer last;
    last.options.overwrite = overwrites_;
    last.overwrites_known = overwrites_done_;
    const Report report = PackInSteps(*store_, last.options);
    if (!overwrites_) Watch(last);
    CheckTheDataset();
    CheckThatNoStrayRemains();
    EXPECT_TRUE(report.up_to_date || report.dataset->manifest.Packed() == kImages);
  }

  Random random_;
  const bool overwrites_;
  const bool on_disk_ = random_.Below(2) == 0;
  const std::unique_ptr<storage::Storage> store_ = storage::OpenMemory();
  std::map<std::string, ErrorKind> faults_;
  Progress quiet_;

  Versions committed_;
  std::string last_manifest_;
  int overwrites_done_ = 0;
};

void TryInterleavings(bool overwrites) {
  const auto count = ParseUnsigned(Environment("SHARDLINE_INTERLEAVINGS").value_or("200")).value();
  for (std::uint64_t seed = 0; seed < count && !testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    Interleaving(seed, overwrites).Run();
    EXPECT_FALSE(testing::Test::HasFailure());
  }
}

TEST(Interleavings, TwinsNeverChangeACommittedDataset) { TryInterleavings(false); }

TEST(Interleavings, OnlyAnOverwriteEndsACommittedDataset) { TryInterleavings(true); }

}  // namespace
}  // namespace shardline::pack
