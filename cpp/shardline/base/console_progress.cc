#include "shardline/base/console_progress.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdio>

#include "shardline/base/text/text.h"

namespace shardline {
namespace {

// A closed stderr is no reason to stop a job, so failures pass.
void WriteToStderr(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stderr); }

}  // namespace

ConsoleProgress::ConsoleProgress()
    : terminal_(isatty(STDERR_FILENO) == 1 && Environment("TERM") != "dumb") {}

ConsoleProgress::~ConsoleProgress() { ClearLine(); }

void ConsoleProgress::Begin(std::string_view stage, std::uint64_t total) {
  const std::scoped_lock lock(mutex_);
  EndStage();
  stage_ = stage;
  total_ = total;
  done_ = skipped_ = 0;
  started_ = shown_ = Clock::now();
}

void ConsoleProgress::Advance(std::uint64_t count) {
  const std::scoped_lock lock(mutex_);
  done_ += count;
  Show();
}

void ConsoleProgress::Skip(std::uint64_t count) {
  const std::scoped_lock lock(mutex_);
  skipped_ += count;
  Show();
}

void ConsoleProgress::Note(std::string_view message) {
  const std::scoped_lock lock(mutex_);
  ClearLine();
  WriteToStderr(fmt::format("{}\n", message));
}

void ConsoleProgress::Show() {
  if (total_ > 0 && done_ + skipped_ >= total_) return EndStage();
  const Clock::time_point now = Clock::now();
  if (stage_.empty() || now - shown_ < std::chrono::milliseconds(terminal_ ? 100 : 10'000)) return;
  shown_ = now;

  const std::uint64_t reached = done_ + skipped_;
  const double rate =
      static_cast<double>(done_) / std::chrono::duration<double>(now - started_).count();
  std::string line = fmt::format("{}: {}", stage_, FormatCount(reached));
  if (total_ > 0) line += fmt::format(" of {} ({}%)", FormatCount(total_), reached * 100 / total_);
  line += fmt::format(", {}/s", FormatCount(static_cast<std::uint64_t>(rate)));
  if (total_ > 0 && done_ > 0) {
    line += fmt::format(", {} left", FormatDuration(static_cast<double>(total_ - reached) / rate));
  }
  WriteToStderr(terminal_ ? "\r" + line + "\x1b[K" : line + "\n");
  line_drawn_ = terminal_;
}

void ConsoleProgress::EndStage() {
  if (stage_.empty()) return;
  ClearLine();
  const double seconds = std::chrono::duration<double>(Clock::now() - started_).count();
  const auto rate = static_cast<std::uint64_t>(static_cast<double>(done_) / (seconds + 1e-9));
  WriteToStderr(fmt::format(
      "{}: {} in {}, {}/s{}\n", stage_, FormatCount(done_), FormatDuration(seconds),
      FormatCount(rate),
      skipped_ > 0 ? fmt::format(", and {} kept from an earlier run", FormatCount(skipped_)) : ""));
  stage_.clear();
}

void ConsoleProgress::ClearLine() {
  if (line_drawn_) WriteToStderr("\r\x1b[K");
  line_drawn_ = false;
}

}  // namespace shardline
