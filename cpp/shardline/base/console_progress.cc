#include "shardline/base/console_progress.h"

#include <fmt/core.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>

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

}  // namespace

ConsoleProgress::ConsoleProgress()
    : terminal_(isatty(STDERR_FILENO) == 1 && Environment("TERM") != "dumb") {}

ConsoleProgress::~ConsoleProgress() { ClearLine(); }

void ConsoleProgress::Begin(std::string_view stage, std::uint64_t total) {
  BeginStage(stage, total, FormatCount);
}

void ConsoleProgress::BeginBytes(std::string_view stage, std::uint64_t total) {
  BeginStage(stage, total, FormatBytes);
}

void ConsoleProgress::Advance(std::uint64_t count) {
  const std::scoped_lock lock(mutex_);
  done_ += count;
  Update();
}

void ConsoleProgress::Skip(std::uint64_t count) {
  const std::scoped_lock lock(mutex_);
  skipped_ += count;
  Update();
}

void ConsoleProgress::Note(std::string_view message) {
  const std::scoped_lock lock(mutex_);
  ClearLine();
  WriteToStderr(fmt::format("{}\n", message));
}

void ConsoleProgress::BeginStage(std::string_view stage, std::uint64_t total, Format format) {
  const std::scoped_lock lock(mutex_);
  EndStage();
  stage_ = stage;
  format_ = format;
  total_ = total;
  done_ = skipped_ = 0;
  started_ = shown_ = Clock::now();
  if (terminal_) Show();  // The first item may be long in coming.
}

void ConsoleProgress::Update() {
  if (stage_.empty()) return;
  if (total_ > 0 && done_ + skipped_ >= total_) return EndStage();
  if (Clock::now() - shown_ >= std::chrono::milliseconds(terminal_ ? 100 : 10'000)) Show();
}

void ConsoleProgress::Show() {
  shown_ = Clock::now();
  const std::uint64_t reached = done_ + skipped_;
  std::string line = fmt::format("{}: {}", stage_, format_(reached));
  if (total_ > 0) line += fmt::format(" of {} ({}%)", format_(total_), reached * 100 / total_);
  if (done_ > 0) {
    const double rate = static_cast<double>(done_) / Seconds();
    line += fmt::format(", {}/s", format_(static_cast<std::uint64_t>(rate)));
    if (total_ > 0) {
      line +=
          fmt::format(", {} left", FormatDuration(static_cast<double>(total_ - reached) / rate));
    }
  }
  WriteToStderr(terminal_ ? "\r" + line + "\x1b[K" : line + "\n");
  line_drawn = terminal_;
}

void ConsoleProgress::EndStage() {
  if (stage_.empty()) return;
  ClearLine();
  const double seconds = Seconds();
  const auto rate = static_cast<std::uint64_t>(static_cast<double>(done_) / seconds);
  WriteToStderr(fmt::format(
      "{}: {} in {}, {}/s{}\n", stage_, format_(done_), FormatDuration(seconds), format_(rate),
      skipped_ > 0 ? fmt::format(", and {} kept from an earlier run", format_(skipped_)) : ""));
  stage_.clear();
}

// Since the stage began. Never zero, as rates divide by it.
double ConsoleProgress::Seconds() const {
  return std::chrono::duration<double>(Clock::now() - started_).count() + 1e-6;
}

}  // namespace shardline
