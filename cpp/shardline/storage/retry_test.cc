#include "shardline/storage/retry.h"

#include <gmock/gmock.h>

#include <chrono>
#include <set>

#include "shardline/testing/helpers.h"

namespace shardline::storage {
namespace {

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

TEST(Retry, RepeatsWhatIsTransientAndNothingElse) {
  int calls = 0;
  const auto failing = [&](int times, ErrorKind kind) {
    calls = 0;
    return Retry({.attempts = 3, .first_delay = {}}, [&] {
      if (++calls <= times) throw Error(kind, "the disk hiccuped");
      return calls;
    });
  };
  EXPECT_EQ(failing(2, ErrorKind::kTransient), 3);
  EXPECT_THAT([&] { failing(3, ErrorKind::kTransient); },
              Fails(ErrorKind::kIo, "the disk hiccuped (tried 3 times)"));
  EXPECT_THAT([&] { failing(1, ErrorKind::kNotFound); }, Fails(ErrorKind::kNotFound));
  EXPECT_EQ(calls, 1);
}

}  // namespace
}  // namespace shardline::storage
