#pragma once

#include <chrono>
#include <cstdint>
#include <mutex>
#include <string>
#include <string_view>

#include "shardline/base/progress.h"

namespace shardline {

// Progress on stderr: one line redrawn in place on a terminal, and plain lines elsewhere.
class ConsoleProgress final : public Progress {
 public:
  ConsoleProgress();
  ~ConsoleProgress() override;

  void Begin(std::string_view stage, std::uint64_t total) override;
  void Advance(std::uint64_t count) override;
  void Skip(std::uint64_t count) override;
  void Note(std::string_view message) override;

 private:
  using Clock = std::chrono::steady_clock;

  void Show();
  void EndStage();
  void ClearLine();

  const bool terminal_;
  std::mutex mutex_;
  std::string stage_;
  std::uint64_t total_ = 0;
  std::uint64_t done_ = 0;
  std::uint64_t skipped_ = 0;
  Clock::time_point started_;
  Clock::time_point shown_;
  bool line_drawn_ = false;
};

}  // namespace shardline
