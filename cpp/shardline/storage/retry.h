#pragma once

#include <chrono>
#include <thread>

#include "shardline/base/error.h"

namespace shardline::storage {

struct RetryPolicy {
  int attempts = 8;
  std::chrono::milliseconds first_delay{50};
  std::chrono::milliseconds longest_delay{30'000};
};

// One operation's way through the policy: exponential delays, with jitter.
class Backoff {
 public:
  explicit Backoff(const RetryPolicy& policy) : policy_(policy) {}

  // How long to wait before trying again after `failure`. Throws it instead if it will not pass,
  // or kIo with it as the cause when the attempts are used up.
  std::chrono::milliseconds After(const Error& failure);

 private:
  RetryPolicy policy_;
  int failures_ = 0;
};

// Calls `operation` until it succeeds or the policy gives up, sleeping in between.
template <typename Operation>
auto Retry(const RetryPolicy& policy, Operation operation) {
  for (Backoff backoff(policy);;) {
    try {
      return operation();
    } catch (const Error& failure) {
      std::this_thread::sleep_for(backoff.After(failure));
    }
  }
}

}  // namespace shardline::storage
