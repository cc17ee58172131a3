#pragma once

#include <cstdint>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "shardline/base/progress.h"

namespace shardline {

// Tells whoever watches this job for a stall that it is getting on, by touching the file that
// SHARDLINE_HEARTBEAT names. A file, so that the job's other processes count too.
void Heartbeat();

// How far one stage is, and the line that says so. Times are seconds on a steady clock.
struct Meter {
  std::string stage;
  std::string unit = {};  // A plural, or none. "bytes" are shown as sizes.
  double total = 0;       // 0 when it is not known.
  double started = 0;
  // When the speed is measured from. If unset, from the end of the first piece of work, which may
  // have waited for a compiler or a connection.
  std::optional<double> timed_from = {};
  double done = 0;
  double untimed = 0;  // The part of `done` that says nothing about the speed.
  double speed = 0;    // A second. 0 until it is known.

  void Advance(double count, double now);
  void Skip(double count);

  // "Packing: 200 of 1,000 (20%), 10/s, 1m 20s left", or with the time so far if that is unknown.
  std::string Line(double now) const;
  std::string Amount(double count) const;
  bool KnowsTimeLeft() const { return speed > 0 && done < total; }
};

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
  void BeginStage(std::string_view stage, std::uint64_t total, std::string unit);
  void Update();
  void Show();
  void EndStage();

  const bool terminal_;
  std::mutex mutex_;
  std::optional<Meter> meter_;
  double shown_ = 0;
};

}  // namespace shardline
