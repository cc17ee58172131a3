#pragma once

#include "shardline/storage/gcs/settings.h"

namespace shardline::storage::gcs {

// Spaces out reads: never above the budget, and slower for as long as the service pushes back.
// Backing off each refused request is not enough, as fresh ones would take its place at once.
class Pacer {
 public:
  // 0 for no budget.
  explicit Pacer(double max_per_second);

  // The earliest time at which the next read may start.
  Clock::time_point next_start() const { return next_start_; }

  void Started(Clock::time_point now);
  void Answered(Clock::time_point now, bool pushed_back);

 private:
  const double ceiling_;
  double per_second_;
  Clock::time_point next_start_;

  // The rate is reviewed after each round of answers.
  Clock::time_point round_start_;
  int answers_ = 0;
  int refusals_ = 0;
};

}  // namespace shardline::storage::gcs
