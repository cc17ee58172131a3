#pragma once

#include <atomic>
#include <cstdint>
#include <string>

#include "shardline/base/progress.h"

namespace shardline::source {

// The progress of reading files through. Small files take no time worth showing, and get no stage.
// Thread-safe.
class ReadingStage {
 public:
  // `progress` may be null.
  ReadingStage(Progress* progress, const std::string& name, std::uint64_t bytes)
      : progress_(bytes >= kLeastShown ? progress : nullptr), total_(bytes) {
    if (is_shown()) progress_->BeginBytes(name, bytes);
  }

  bool is_shown() const { return progress_ != nullptr; }

  void Advance(std::uint64_t bytes) {
    if (!is_shown() || bytes == 0) return;
    done_ += bytes;
    progress_->Advance(bytes);
  }

  // Counts the bytes that no item accounted for, such as headers and padding.
  void Finish() {
    if (done_ < total_) Advance(total_ - done_);
  }

 private:
  static constexpr std::uint64_t kLeastShown = 8'000'000;

  Progress* const progress_;
  const std::uint64_t total_;
  std::atomic<std::uint64_t> done_ = 0;
};

}  // namespace shardline::source
