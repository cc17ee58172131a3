#include "cli/interrupt.h"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstring>

namespace shardline::cli {
namespace {

std::atomic<const char*> interrupt_message = "";

void SayAndDie(int signal) {
  const char* const message = interrupt_message;
  [[maybe_unused]] const auto written = write(STDERR_FILENO, message, std::strlen(message));
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

}  // namespace

void SayOnInterrupt(const char* message) {
  interrupt_message = message;
  std::signal(SIGINT, SayAndDie);
}

}  // namespace shardline::cli
