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
  void BeginBytes(std::string_view stage, std::uint64_t total) override;
  void Advance(std::uint64_t count) override;
  void Skip(std::uint64_t count) override;
  void Note(std::string_view message) override;

 private:
  using Clock = std::chrono::steady_clock;
  using Format = std::string (*)(std::uint64_t amount);

  void BeginStage(std::string_view stage, std::uint64_t total, Format format);
  void Update();
  void Show();
  void EndStage();
  double Seconds() const;

  const bool terminal_;
  std::mutex mutex_;
  std::string stage_;
  Format format_ = nullptr;
  std::uint64_t total_ = 0;
  std::uint64_t done_ = 0;
  std::uint64_t skipped_ = 0;
  Clock::time_point started_;
  Clock::time_point shown_;
};

}  // namespace shardline
