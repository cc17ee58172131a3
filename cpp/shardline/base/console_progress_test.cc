#include "shardline/base/console_progress.h"

#include <gmock/gmock.h>
#include <pty.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <functional>

namespace shardline {
namespace {

// What `report` writes to stderr when that is a terminal, which ends lines with \r\n.
std::string OnTerminal(const std::function<void()>& report) {
  setenv("TERM", "xterm", 1);  // NOLINT(concurrency-mt-unsafe): no other thread runs.
  int screen = -1;
  int terminal = -1;
  EXPECT_EQ(openpty(&screen, &terminal, nullptr, nullptr, nullptr), 0);
  const int saved = dup(STDERR_FILENO);
  dup2(terminal, STDERR_FILENO);
  report();
  dup2(saved, STDERR_FILENO);
  close(saved);
  close(terminal);

  std::string shown;
  std::array<char, 256> part{};
  for (ssize_t count = 0; (count = read(screen, part.data(), part.size())) > 0;) {
    shown.append(part.data(), count);
  }
  close(screen);
  return shown;
}

TEST(ConsoleProgress, AStageShowsAtOnceAndAnyNoteClearsItsLine) {
  const std::string shown = OnTerminal([] {
    ConsoleProgress progress;
    progress.Begin("Packing", 2000);
    ConsoleProgress().Note("storage is down");
  });
  EXPECT_EQ(shown, "\rPacking: 0 of 2,000 (0%)\x1b[K\r\x1b[Kstorage is down\r\n");
}

TEST(ConsoleProgress, AStageThatTookNoTimeLeavesNoLineOnATerminal) {
  const std::string shown = OnTerminal([] {
    ConsoleProgress progress;
    progress.Begin("Listing", 1);
    progress.Advance(1);
  });
  EXPECT_EQ(shown, "\rListing: 0 of 1 (0%)\x1b[K\r\x1b[K");
}

TEST(ConsoleProgress, ALogGetsAPlainLineInTheStagesUnit) {
  testing::internal::CaptureStderr();
  ConsoleProgress progress;
  progress.BeginBytes("Reading", 2'500'000);
  progress.Advance(2'500'000);
  progress.Begin("Packing", 2000);
  progress.Skip(1999);
  progress.Advance(1);
  EXPECT_THAT(testing::internal::GetCapturedStderr(),
              testing::MatchesRegex("Reading: 2.5 MB in [^\n]*B/s\n"
                                    "Packing: 1 in [^\n]*, and 1,999 kept from an earlier run\n"));
}

}  // namespace
}  // namespace shardline
