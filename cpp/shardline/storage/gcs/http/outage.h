#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "shardline/base/error.h"
#include "shardline/storage/gcs/settings.h"
#include "shardline/storage/retry.h"

namespace shardline::storage::gcs {

// Keeps one client's requests trying while the service is down, and says so once for all of them.
// `Settings::outage` counts from the process's first failure, so that an outage is waited out once
// and not by each request in turn. Not thread-safe.
class OutagePolicy {
  struct Notice {
    Clock::time_point began;
    Clock::time_point said;
  };

 public:
  // One request's run of failures.
  struct Streak {
    Clock::time_point began;
    Backoff backoff;
    int failures = 0;
    std::shared_ptr<Notice> notice = {};  // Shared by the requests that the user was told of.
  };

  explicit OutagePolicy(const Settings& settings) : settings_(settings) {}

  // Whether to wait. A server that was never there is more likely a mistake than an outage.
  bool applies() const;

  // How long to wait before the next attempt. Throws kTransient once the time is up.
  Clock::duration Failed(std::optional<Streak>& streak, const Error& failure);

  void Answered(std::optional<Streak>& streak);

  // The service replied, if only to say that it is down.
  void Reached();

 private:
  void Report(Streak& streak, const Error& failure);
  void Note(std::string_view message) const;

  const Settings& settings_;
  std::weak_ptr<Notice> notice_;
  bool reached_ = false;
};

}  // namespace shardline::storage::gcs
