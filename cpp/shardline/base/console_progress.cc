#include "shardline/base/console_progress.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <utility>

#include "shardline/base/text/text.h"

namespace shardline {
namespace {

// A closed stderr is no reason to stop a job, so failures pass.
void WriteToStderr(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stderr); }

// The process has one terminal, so any ConsoleProgress may have to clear another's line.
std::atomic<bool> line_drawn = false;

void ClearLine() {
  if (line_drawn.exchange(false)) WriteToStderr("\r\x1b[K");
}

double SteadySeconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace

void Heartbeat() {
  static std::atomic<double> last = 0;
  const double now = SteadySeconds();
  if (now - last < 0.1) return;
  last = now;
  if (const auto file = Environment("SHARDLINE_HEARTBEAT")) {
    utimensat(AT_FDCWD, file->c_str(), nullptr, 0);
  }
}

void Meter::Advance(double count, double now) {
  Heartbeat();
  done += count;
  if (!timed_from) {
    timed_from = now;
    untimed = done;
  }
  if (now > *timed_from) speed = (done - untimed) / (now - *timed_from);
}

void Meter::Skip(double count) {
  Heartbeat();
  done += count;
  untimed += count;
}

std::string Meter::Line(double now) const {
  const std::string so_far = FormatDuration(now - started) + " so far";
  if (total <= 0 && done <= 0) return fmt::format("{}: {}", stage, so_far);
  std::string line = fmt::format("{}: {}", stage, Amount(done));
  if (total > 0) line += " of " + Amount(total);
  if (!unit.empty() && unit != "bytes") line += " " + unit;
  if (total > 0) line += fmt::format(" ({}%)", static_cast<int>(done * 100 / total));
  if (speed >= 1) line += fmt::format(", {}/s", Amount(speed));
  if (KnowsTimeLeft())
    return fmt::format("{}, {} left", line, FormatDuration((total - done) / speed));
  return now - started < 1 ? line : fmt::format("{}, {}", line, so_far);
}

std::string Meter::Amount(double count) const {
  const auto whole = static_cast<std::uint64_t>(std::max(count, 0.0));
  return unit == "bytes" ? FormatBytes(whole) : FormatCount(whole);
}

ConsoleProgress::ConsoleProgress()
    : terminal_(isatty(STDERR_FILENO) == 1 && Environment("TERM") != "dumb") {}

ConsoleProgress::~ConsoleProgress() { ClearLine(); }

void ConsoleProgress::Begin(std::string_view stage, std::uint64_t total) {
  BeginStage(stage, total, "");
}

void ConsoleProgress::BeginBytes(std::string_view stage, std::uint64_t total) {
  BeginStage(stage, total, "bytes");
}

void ConsoleProgress::Advance(std::uint64_t count) {
  const std::scoped_lock lock(mutex_);
  if (!meter_) return Heartbeat();
  meter_->Advance(static_cast<double>(count), SteadySeconds());
  Update();
}

void ConsoleProgress::Skip(std::uint64_t count) {
  const std::scoped_lock lock(mutex_);
  if (!meter_) return Heartbeat();
  meter_->Skip(static_cast<double>(count));
  Update();
}

void ConsoleProgress::Note(std::string_view message) {
  const std::scoped_lock lock(mutex_);
  ClearLine();
  WriteToStderr(fmt::format("{}\n", message));
}

void ConsoleProgress::BeginStage(std::string_view stage, std::uint64_t total, std::string unit) {
  const std::scoped_lock lock(mutex_);
  Heartbeat();
  EndStage();
  shown_ = SteadySeconds();
  meter_ = {.stage = std::string(stage),
            .unit = std::move(unit),
            .total = static_cast<double>(total),
            .started = shown_,
            .timed_from = shown_};
  if (terminal_) Show();  // The first item may be long in coming.
}

void ConsoleProgress::Update() {
  if (meter_->total > 0 && meter_->done >= meter_->total) return EndStage();
  if (SteadySeconds() - shown_ >= (terminal_ ? 0.1 : 10)) Show();
}

void ConsoleProgress::Show() {
  shown_ = SteadySeconds();
  const std::string line = meter_->Line(shown_);
  WriteToStderr(terminal_ ? "\r" + line + "\x1b[K" : line + "\n");
  line_drawn = terminal_;
}

void ConsoleProgress::EndStage() {
  if (!meter_) return;
  const Meter meter = *std::exchange(meter_, std::nullopt);
  const double seconds = SteadySeconds() - meter.started + 1e-6;
  const double ours = meter.done - meter.untimed;
  std::string line = fmt::format("{}: {} in {}, {}/s", meter.stage, meter.Amount(ours),
                                 FormatDuration(seconds), meter.Amount(ours / seconds));
  if (meter.untimed > 0) {
    line += fmt::format(", and {} kept from an earlier run", meter.Amount(meter.untimed));
  }
  ClearLine();
  // A small run has dozens of stages that nobody waited for. Only a log keeps them.
  if (!terminal_ || seconds >= 1 || meter.untimed > 0) WriteToStderr(line + "\n");
}

}  // namespace shardline
