#pragma once

#include <chrono>
#include <memory>
#include <thread>

#include "shardline/base/error.h"
#include "shardline/storage/storage.h"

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

// Repeats a Stat, Read or Delete that fails with kTransient, waiting on the caller's thread.
// A read's future is therefore deferred, and cannot be polled. A failed listing or write passes
// through, as only its owner can start it again.
std::unique_ptr<Storage> WithRetries(std::unique_ptr<Storage> inner,
                                     const RetryPolicy& policy = {});

}  // namespace shardline::storage
