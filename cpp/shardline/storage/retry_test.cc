#include "shardline/storage/retry.h"

#include <gmock/gmock.h>

#include <chrono>
#include <set>

#include "compat/storage/retry.h"
#include "shardline/storage/memory.h"
#include "shardline/storage/objects.h"
#include "shardline/testing/helpers.h"

namespace shardline::storage {
namespace {

// Fails the next `failures` calls.
class FlakyStorage final : public Storage {
 public:
  explicit FlakyStorage(int& failures) : failures_(failures) {}

  std::unique_ptr<Listing> List(const ListRequest& request) override {
    return inner_->List(request);
  }
  std::optional<ObjectInfo> Stat(const std::string& path) override { return Inner().Stat(path); }
  std::future<std::string> Read(const ReadRequest& request) override {
    return std::async(std::launch::deferred,
                      [this, request] { return Inner().Read(request).get(); });
  }
  std::unique_ptr<Writer> Create(const std::string& path) override { return inner_->Create(path); }
  void Delete(const std::string& path) override { Inner().Delete(path); }

 private:
  Storage& Inner() {
    if (failures_-- > 0) throw Error(ErrorKind::kTransient, "the disk hiccuped");
    return *inner_;
  }

  int& failures_;
  const std::unique_ptr<Storage> inner_ = OpenMemory();
};

TEST(Backoff, DelaysDoubleUpToTheLongestWithJitter) {
  using std::chrono::milliseconds;
  std::set<int> first_delays;
  for (int run = 0; run < 20; ++run) {
    Backoff backoff({6, milliseconds(1000), milliseconds(5000)});
    for (const int ceiling : {1000, 2000, 4000, 5000, 5000}) {
      const auto delay = static_cast<int>(backoff.After({ErrorKind::kTransient, "busy"}).count());
      EXPECT_THAT(delay, testing::AllOf(testing::Ge(ceiling / 2), testing::Le(ceiling)));
      if (ceiling == 1000) first_delays.insert(delay);
    }
  }
  EXPECT_GT(first_delays.size(), 5);
}

TEST(WithRetries, RepeatsWhatIsTransientAndNothingElse) {
  int failures = 0;
  const auto storage =
      WithRetries(std::make_unique<FlakyStorage>(failures), {.attempts = 3, .first_delay = {}});
  WriteObject(*storage, "a", "content");
  failures = 2;
  EXPECT_TRUE(storage->Stat("a"));
  failures = 2;
  EXPECT_EQ(storage->Read({"a"}).get(), "content");
  failures = 3;
  EXPECT_THAT([&] { storage->Read({"a"}).get(); },
              Fails(ErrorKind::kIo, "the disk hiccuped (tried 3 times)"));
  failures = 2;
  storage->Delete("a");
  failures = 0;
  EXPECT_THAT([&] { storage->Read({"a"}).get(); }, Fails(ErrorKind::kNotFound));
  EXPECT_EQ(failures, -1);
}

}  // namespace
}  // namespace shardline::storage
