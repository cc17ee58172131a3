#pragma once

#include <chrono>
#include <string>

#include "shardline/storage/open.h"
#include "shardline/storage/retry.h"

namespace shardline::storage::gcs {

using Clock = std::chrono::steady_clock;

inline Clock::duration FromSeconds(double seconds) {
  return std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(seconds));
}

// What the caller asked for, and what the environment adds.
struct Settings : OpenOptions {
  // Scheme and host, with no trailing slash. Every request goes here and nowhere else.
  std::string endpoint = "https://storage.googleapis.com";
  // False for an emulator. When true, the endpoint is HTTPS.
  bool authenticate = true;
  std::string billing_project = {};
  // A bundle of CA certificates; empty for libcurl's own choice.
  std::string ca_file = {};
  // A request that makes no headway for this long is tried again.
  Clock::duration stall_timeout = std::chrono::seconds(20);
  // About a minute in all.
  RetryPolicy retry = {.attempts = 11, .first_delay = std::chrono::milliseconds(100)};
};

// The variables are listed in docs/cloud/storage.md. A value that makes no sense is kUsage.
Settings SettingsFromEnvironment(const OpenOptions& options);

}  // namespace shardline::storage::gcs
