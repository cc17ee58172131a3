#include "shardline/storage/retry.h"

#include <algorithm>
#include <random>

#include "shardline/base/random.h"

namespace shardline::storage {

std::chrono::milliseconds Backoff::After(const Error& failure) {
  if (failure.kind() != ErrorKind::kTransient) throw failure;
  if (++failures_ >= policy_.attempts) {
    throw Error(ErrorKind::kIo, "{} (tried {} times)", failure.what(), failures_);
  }
  const std::chrono::milliseconds ceiling =
      std::min(policy_.longest_delay, policy_.first_delay * (1 << std::min(failures_ - 1, 20)));
  const double jitter = Random{std::random_device()()}.Uniform(0.5, 1);
  return std::chrono::duration_cast<std::chrono::milliseconds>(ceiling * jitter);
}

}  // namespace shardline::storage
