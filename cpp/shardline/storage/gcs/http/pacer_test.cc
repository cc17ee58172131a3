#include "shardline/storage/gcs/http/pacer.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <functional>

namespace shardline::storage::gcs {
namespace {

// A client that could start 10,000 reads a second, on a clock of its own.
class Pacing : public testing::Test {
 protected:
  struct Tally {
    int started = 0;
    int refused = 0;
  };

  Tally Run(Pacer& pacer, double seconds, const std::function<bool()>& refuse) {
    Tally tally;
    for (const auto end = now + FromSeconds(seconds); now < end; now += FromSeconds(1e-4)) {
      if (now < pacer.next_start()) continue;
      const bool refused = refuse();
      pacer.Started(now);
      pacer.Answered(now, refused);
      ++tally.started;
      tally.refused += refused ? 1 : 0;
    }
    return tally;
  }

  Clock::time_point now = Clock::time_point() + std::chrono::hours(1);
};

TEST_F(Pacing, KeepsToItsBudget) {
  for (const double budget : {2.0, 700.0}) {
    Pacer pacer(budget);
    EXPECT_NEAR(Run(pacer, 10, [] { return false; }).started, 10 * budget, 1 + (budget / 20));
  }
}

TEST_F(Pacing, IgnoresOccasionalRefusals) {
  Pacer pacer(0);
  int count = 0;
  EXPECT_GE(Run(pacer, 2, [&] { return ++count % 10 == 0; }).started, 20'000);
}

TEST_F(Pacing, SettlesNearWhatTheBucketAllows) {
  Clock::time_point free_at;
  const auto over_1000_a_second = [&] {
    if (now < free_at) return true;
    free_at = std::max(free_at, now - FromSeconds(0.01)) + FromSeconds(0.001);
    return false;
  };
  Pacer pacer(0);
  Run(pacer, 1, over_1000_a_second);
  const Tally tally = Run(pacer, 10, over_1000_a_second);
  EXPECT_GT(tally.started - tally.refused, 8000);
  EXPECT_LT(tally.refused, tally.started / 5);
}

TEST_F(Pacing, RecoversAfterABurst) {
  Pacer pacer(0);
  Run(pacer, 1, [] { return true; });
  EXPECT_LT(Run(pacer, 1, [] { return true; }).started, 60);
  Run(pacer, 7, [] { return false; });
  EXPECT_GE(Run(pacer, 1, [] { return false; }).started, 10'000);
}

}  // namespace
}  // namespace shardline::storage::gcs
