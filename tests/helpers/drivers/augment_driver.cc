// Shows the augmentation stage to test_augment_operations.py.
//   augment_driver apply trivial|rand WIDTH HEIGHT OPERATION
//     Reads RGB pixels, and writes the result for each bin: first positive, then negative.
//   augment_driver steps trivial|rand WIDTH HEIGHT IMAGES
//     Prints a line for each image, of the operations and magnitudes drawn.
//   augment_driver boxes PROBABILITY WIDTH HEIGHT IMAGES
//     Prints a line for each image, of the x, y, width and height erased.

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <exception>
#include <stdexcept>
#include <string>
#include <vector>

#include "shardline/image/augment/draws.h"

namespace shardline::image::augment {
namespace {

void WriteEveryBin(Policy policy, Size size, std::string_view name) {
  const std::size_t index = std::ranges::find(kOperationNames, name) - kOperationNames.begin();
  if (index == kOperationNames.size()) throw std::invalid_argument("no such operation");
  std::vector<std::uint8_t> source(Area(size) * 3);
  if (std::fread(source.data(), source.size(), 1, stdin) != 1) {
    throw std::invalid_argument("too few pixels");
  }
  for (int bin = 0; bin <= kLastBin; ++bin) {
    for (const bool negative : {false, true}) {
      std::vector<std::uint8_t> rgb = source;
      Apply(StepAt(policy, static_cast<Operation>(index), bin, negative, size), size, rgb.data());
      std::fwrite(rgb.data(), rgb.size(), 1, stdout);
    }
  }
}

void PrintSteps(Policy policy, Size size, std::uint64_t images) {
  for (std::uint64_t image = 0; image < images; ++image) {
    Random random{0, image};
    for (int i = 0; i < StepCount(policy); ++i) {
      const Step step = DrawStep(policy, random, size);
      fmt::print("{} {} ", kOperationNames[static_cast<int>(step.operation)], step.magnitude);
    }
    fmt::print("\n");
  }
}

void PrintBoxes(double probability, Size size, std::uint64_t images) {
  for (std::uint64_t image = 0; image < images; ++image) {
    Random random{0, image};
    const Rect box = DrawErasure(probability, random, size);
    fmt::print("{} {} {} {}\n", box.x, box.y, box.width, box.height);
  }
}

void Run(const std::vector<std::string>& words) {
  const std::string& verb = words.at(0);
  const Policy policy = words.at(1) == "rand" ? Policy::kRand : Policy::kTrivial;
  const Size size{std::stoi(words.at(2)), std::stoi(words.at(3))};
  if (verb == "apply") {
    WriteEveryBin(policy, size, words.at(4));
  } else if (verb == "steps") {
    PrintSteps(policy, size, std::stoull(words.at(4)));
  } else {
    PrintBoxes(std::stod(words.at(1)), size, std::stoull(words.at(4)));
  }
}

}  // namespace
}  // namespace shardline::image::augment

int main(int argc, char** argv) {
  try {
    shardline::image::augment::Run({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "augment_driver: %s\n", error.what());
    return 1;
  }
}
