// Indexes the prints of made-up training images, and looks up a tenth as many held-out ones, as a
// run does. Prints the seconds and the share of planted copies found, for audit.py to measure.

#include <fmt/core.h>

#include <atomic>
#include <chrono>
#include <cstdio>
#include <exception>

#include "shardline/audit/trained_on.h"
#include "shardline/base/random.h"
#include "shardline/base/text/text.h"
#include "shardline/base/threads/cores.h"
#include "shardline/base/threads/thread_pool.h"

namespace shardline::audit {
namespace {

// Blocks of several sizes, with noise that differs for each `version`.
Miniature MadeUp(std::size_t number, std::uint64_t version) {
  constexpr int kSide = Miniature::kSide;
  Miniature picture;
  Random noise{number, version};
  for (std::uint8_t& level : picture.levels) level = noise.Below(8);
  for (const int block : {16, 8, 4}) {
    Random random{number, 0, static_cast<std::uint64_t>(block)};
    std::array<std::uint8_t, 256> cells{};
    for (std::uint8_t& cell : cells) cell = random.Below(8 * block);
    for (int i = 0; i < kSide * kSide; ++i) {
      picture.levels[i] += cells[(i / kSide / block * 16) + (i % kSide / block)];
    }
  }
  return picture;
}

void Recognise(std::size_t count) {
  const int threads = UsableCores();
  const auto start = std::chrono::steady_clock::now();
  TrainedOn memory{std::vector<Print>(count)};
  ParallelFor(count, threads,
              [&](std::size_t i) { memory.prints[i] = PrintOf(MadeUp(i, 1), i, 0); });
  const Recogniser recogniser(memory, threads);
  std::atomic<std::size_t> found = 0;
  std::atomic<std::size_t> mistaken = 0;
  ParallelFor(count / 10, threads, [&](std::size_t i) {
    const bool is_copy = i % 2 == 0;
    if (recogniser.OriginalsOf(MadeUp(is_copy ? i : count + i, 2), 0).empty()) return;
    ++(is_copy ? found : mistaken);
  });
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  fmt::print("{} {} {} {}\n", taken.count(), found.load(), mistaken.load(), count / 20);
}

}  // namespace
}  // namespace shardline::audit

int main(int argc, char** argv) {
  try {
    if (const auto count = shardline::ParseUnsigned(argc == 2 ? argv[1] : "")) {
      shardline::audit::Recognise(*count);
      return 0;
    }
    std::fputs("usage: seen_benchmark SIGNATURES\n", stderr);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
  }
  return 1;
}
