#include "shardline/storage/gcs/http/pacer.h"

#include <algorithm>
#include <limits>

namespace shardline::storage::gcs {

Pacer::Pacer(double max_per_second)
    : ceiling_(max_per_second > 0 ? max_per_second : std::numeric_limits<double>::infinity()),
      per_second_(ceiling_) {}

void Pacer::Started(Clock::time_point now) {
  // A late wake-up may catch up by this much.
  constexpr auto kSlack = std::chrono::milliseconds(20);
  constexpr double kLongestGapSeconds = 3600;
  next_start_ = std::max(next_start_, now - kSlack) +
                FromSeconds(std::min(1 / per_second_, kLongestGapSeconds));
}

void Pacer::Answered(Clock::time_point now, bool pushed_back) {
  constexpr int kFewestAnswers = 32;
  constexpr double kShortestRoundSeconds = 0.1;
  // A few refusals are background noise, which retries absorb.
  constexpr double kToleratedShare = 0.2;
  constexpr double kSlowestPerSecond = 50;

  if (answers_++ == 0) round_start_ = now;
  refusals_ += pushed_back ? 1 : 0;
  const double seconds = std::chrono::duration<double>(now - round_start_).count();
  if (answers_ < kFewestAnswers || seconds < kShortestRoundSeconds) return;

  const double refused = static_cast<double>(refusals_) / answers_;
  if (refused > kToleratedShare) {
    const double tried = std::min(per_second_, answers_ / seconds);
    per_second_ = std::max(kSlowestPerSecond, tried * std::max(0.25, 0.9 * (1 - refused)));
  } else {
    per_second_ *= refusals_ == 0 ? 1.25 : 1.05;
  }
  per_second_ = std::min(per_second_, ceiling_);
  answers_ = refusals_ = 0;
}

}  // namespace shardline::storage::gcs
