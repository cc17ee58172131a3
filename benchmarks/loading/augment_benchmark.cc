// Prints the CPU microseconds that each augmentation takes for an image: augment_benchmark [SIDE]

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <ctime>
#include <exception>
#include <functional>
#include <stdexcept>
#include <string>
#include <vector>

#include "shardline/image/augment/draws.h"

namespace shardline::image::augment {
namespace {

using Rgb = std::vector<std::uint8_t>;
using Work = std::function<void(int image, Rgb& rgb)>;

constexpr int kBins = kLastBin + 1;

// Neighbours are alike, as in a photo, which is the slow case for a histogram.
Rgb SmoothPicture(Size size) {
  Random random{1};
  Rgb rgb(Area(size) * 3);
  for (std::size_t i = 0; i < rgb.size(); ++i) {
    rgb[i] = 120 + 100 * std::sin(i * 0.002 + i % 3) + random.Below(4);
  }
  return rgb;
}

// The median of five runs. Each image starts in the cache, as the resize leaves it.
double Microseconds(const Rgb& source, int images, const Work& work) {
  Rgb rgb = source;
  std::array<double, 5> runs{};
  for (double& run : runs) {
    std::clock_t ticks = 0;
    for (int image = 0; image < images; ++image) {
      std::ranges::copy(source, rgb.begin());
      const std::clock_t start = std::clock();
      work(image, rgb);
      ticks += std::clock() - start;
    }
    run = 1e6 * ticks / CLOCKS_PER_SEC / images;
  }
  std::ranges::sort(runs);
  return runs[runs.size() / 2];
}

void Measure(Size size) {
  const Rgb source = SmoothPicture(size);
  fmt::print("{:<24}{:>8}{:>8}\n", "", FastestKernels().name, PlainKernels().name);
  for (std::size_t i = 1; i < kOperationNames.size(); ++i) {
    const auto over_every_bin = [&](const Kernels& kernels) {
      const auto work = [&](int image, Rgb& rgb) {
        const auto operation = static_cast<Operation>(i);
        const Step step = StepAt(Policy::kTrivial, operation, image / 2, image % 2 == 1, size);
        Apply(step, size, rgb.data(), kernels);
      };
      return Microseconds(source, 2 * kBins, work);
    };
    fmt::print("{:<24}{:8.1f}{:8.1f}\n", kOperationNames[i], over_every_bin(FastestKernels()),
               over_every_bin(PlainKernels()));
  }

  const auto print_stage = [&](const char* name, Policy policy, double erase) {
    Random random{1};
    const auto work = [&](int, Rgb& rgb) {
      ApplyPolicy(policy, random, size, rgb);
      RandomErase(erase, random, size, rgb);
    };
    fmt::print("{:<24}{:8.1f}\n", name, Microseconds(source, 2000, work));
  };
  print_stage("erase=1", Policy::kNone, 1);
  print_stage("trivial", Policy::kTrivial, 0);
  print_stage("trivial, erase=0.1", Policy::kTrivial, 0.1);
  print_stage("rand", Policy::kRand, 0);
}

}  // namespace
}  // namespace shardline::image::augment

int main(int argc, char** argv) {
  try {
    const int side = argc > 1 ? std::stoi(argv[1]) : 224;
    if (side < 1) throw std::invalid_argument("the side must be 1 or more");
    shardline::image::augment::Measure({side, side});
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "augment_benchmark: %s\n", error.what());
    return 1;
  }
}
