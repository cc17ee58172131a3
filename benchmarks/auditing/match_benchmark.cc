// Matches made-up signatures as `audit` does, and prints the seconds, for audit.py to measure.

#include <fmt/core.h>

#include <chrono>
#include <cstdio>
#include <exception>

#include "shardline/audit/copies/matching.h"
#include "shardline/base/random.h"
#include "shardline/base/text/text.h"
#include "shardline/base/threads/cores.h"

namespace shardline::audit {
namespace {

constexpr std::size_t kCopyEvery = 100;
constexpr std::size_t kCrowdEvery = 50;

// Photos' lowest signs lean one way, so here a quarter of them are set three times in four.
Likeness Unrelated(Random& random) {
  Likeness likeness{.bytes_hash = random.Next()};
  for (std::uint64_t& signs : likeness.signature.signs) signs = random.Next();
  likeness.signature.signs[0] |= random.Next() & 0x0f0f'0f0f;
  return likeness;
}

Likeness CopyOf(Likeness likeness, Random& random) {
  constexpr int kFlipsPerWord = 3;
  likeness.bytes_hash = random.Next();
  for (std::uint64_t& signs : likeness.signature.signs) {
    for (int i = 0; i < kFlipsPerWord; ++i) signs ^= std::uint64_t{1} << random.Below(64);
  }
  return likeness;
}

// One in a hundred is a copy of its neighbour, and one in fifty is a copy of the very first.
void TimeMatching(std::size_t count) {
  Random random{1};
  std::vector<Likeness> pictures{Unrelated(random)};
  pictures.reserve(count);
  std::size_t planted = 1;
  for (std::size_t i = 1; i < count; ++i) {
    if (i % kCrowdEvery == 0) {
      pictures.push_back(CopyOf(pictures.front(), random));
    } else if (i % kCopyEvery == 2) {
      pictures.push_back(CopyOf(pictures.back(), random));
      ++planted;
    } else {
      pictures.push_back(Unrelated(random));
    }
  }
  const auto start = std::chrono::steady_clock::now();
  const std::size_t groups = FindCopies(pictures, UsableCores()).size();
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  fmt::print("{} {} {}\n", taken.count(), groups, planted);
}

}  // namespace
}  // namespace shardline::audit

int main(int argc, char** argv) {
  try {
    if (const auto count = shardline::ParseUnsigned(argc == 2 ? argv[1] : "")) {
      shardline::audit::TimeMatching(*count);
      return 0;
    }
    std::fputs("usage: match_benchmark SIGNATURES\n", stderr);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
  }
  return 1;
}
