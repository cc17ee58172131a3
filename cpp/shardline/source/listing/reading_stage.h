#pragma once

#include <atomic>
#include <cstdint>
#include <string>

#include "shardline/base/progress.h"

namespace shardline::source {

// The progress of reading files through, in megabytes. Small files take no time worth showing, and
// get no stage. Thread-safe.
class ReadingStage {
 public:
  // `progress` may be null.
  ReadingStage(Progress* progress, const std::string& name, std::uint64_t bytes)
      : progress_(bytes >= kLeastShown ? progress : nullptr) {
    if (is_shown()) progress_->Begin(name + " (MB)", bytes / kMegabyte);
  }

  bool is_shown() const { return progress_ != nullptr; }

  void Advance(std::uint64_t bytes) {
    if (!is_shown() || bytes == 0) return;
    const std::uint64_t before = done_.fetch_add(bytes);
    progress_->Advance(((before + bytes) / kMegabyte) - (before / kMegabyte));
  }

 private:
  static constexpr std::uint64_t kMegabyte = 1'000'000;
  static constexpr std::uint64_t kLeastShown = 8 * kMegabyte;

  Progress* const progress_;
  std::atomic<std::uint64_t> done_ = 0;
};

}  // namespace shardline::source
