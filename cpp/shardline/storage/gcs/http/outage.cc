#include "shardline/storage/gcs/http/outage.h"

#include <algorithm>
#include <atomic>
#include <limits>
#include <utility>

#include "shardline/base/console_progress.h"
#include "shardline/base/hash.h"
#include "shardline/base/text/text.h"

namespace shardline::storage::gcs {
namespace {

// A hash of the endpoint that last replied to any client. No mutex, as a fork may come at any time.
std::atomic<std::uint64_t> last_endpoint_reached = 0;

// The outage that any client is in, until a request is answered.
std::atomic<std::uint64_t> endpoint_down = 0;
std::atomic<Clock::time_point> down_since;
std::atomic<Clock::time_point> last_seen_down;

// Notes a failure, and returns when the outage began.
Clock::time_point SeenDown(std::string_view endpoint, Clock::time_point now) {
  // A request that waits tries more often. After a longer gap, the service may have been back.
  constexpr std::chrono::minutes kLongestGap{1};
  if (endpoint_down != Hash(endpoint) || now - last_seen_down.load() > kLongestGap)
    down_since = now;
  last_seen_down = now;
  endpoint_down = Hash(endpoint);
  return down_since;
}

std::string InWords(Clock::duration duration) {
  return FormatDuration(std::chrono::duration<double>(duration).count());
}

}  // namespace

bool OutagePolicy::applies() const {
  return settings_.outage > Clock::duration::zero() &&
         (reached_ || settings_.reached_before ||
          last_endpoint_reached == Hash(settings_.endpoint));
}

void OutagePolicy::Reached() {
  if (!std::exchange(reached_, true)) last_endpoint_reached = Hash(settings_.endpoint);
}

Clock::duration OutagePolicy::Failed(std::optional<Streak>& streak, const Error& failure) {
  // Shorter than the usual longest delay, so that accelerators do not idle after the outage.
  constexpr std::chrono::milliseconds kLongestDelay{5000};
  // Fewer failures than this, in less time, are everyday noise.
  constexpr int kFailuresToReport = 5;
  constexpr std::chrono::seconds kTimeToReport{10};

  const Clock::time_point now = Clock::now();
  const Clock::time_point began = SeenDown(settings_.endpoint, now);
  if (!streak) {
    streak = {began, Backoff({std::numeric_limits<int>::max(), settings_.retry.first_delay,
                              std::min(settings_.retry.longest_delay, kLongestDelay)})};
  }
  const Clock::duration waited = now - streak->began;
  if (waited >= settings_.outage) {
    throw Error(ErrorKind::kTransient,
                "{}. The outage has lasted {}. Try again when it is over, or allow a longer one "
                "with `outage`",
                failure.what(), InWords(waited));
  }
  Heartbeat();
  if (++streak->failures >= kFailuresToReport || waited >= kTimeToReport) Report(*streak, failure);
  return std::min<Clock::duration>(streak->backoff.After(failure), settings_.outage - waited);
}

void OutagePolicy::Report(Streak& streak, const Error& failure) {
  const Clock::time_point now = Clock::now();
  const auto interval = std::min<Clock::duration>(std::chrono::minutes(1), settings_.outage / 4);
  streak.notice = notice_.lock();
  if (!streak.notice) {
    notice_ = streak.notice = std::make_shared<Notice>(Notice{streak.began, now});
    Note(fmt::format("warning: storage is unavailable: {}. Retrying for up to {}", failure.what(),
                     InWords(settings_.outage)));
  } else if (now - streak.notice->said >= interval) {
    streak.notice->said = now;
    Note(fmt::format("warning: storage is still unavailable after {}: {}",
                     InWords(now - streak.notice->began), failure.what()));
  }
}

void OutagePolicy::Note(std::string_view message) const {
  if (settings_.note) return settings_.note(message);
  ConsoleProgress().Note(message);
}

void OutagePolicy::Answered(std::optional<Streak>& streak) {
  endpoint_down = 0;
  if (streak && streak->notice.use_count() == 1) {
    Note(fmt::format("Storage is available again, after an outage of {}",
                     InWords(Clock::now() - streak->notice->began)));
  }
  streak.reset();
}

}  // namespace shardline::storage::gcs
