#include "shardline/image/augment/policy.h"

#include <bit>
#include <cstring>

#include "shardline/base/error.h"
#include "shardline/image/augment/draws.h"
#include "shardline/image/augment/operations.h"

namespace shardline::image {
namespace {

void CheckHoldsRgb(Size size, std::span<const std::uint8_t> rgb) {
  if (size.width <= 0 || size.height <= 0 || rgb.size() < Area(size) * 3) {
    throw Error(ErrorKind::kUsage, "cannot augment {} x {} pixels in {} bytes", size.width,
                size.height, rgb.size());
  }
}

// Works on a copy of the stream, which can stay in a register while bytes are stored.
void FillWithNoise(Random& random, std::uint8_t* out, std::size_t count) {
  static_assert(std::endian::native == std::endian::little);
  Random stream = random;
  std::uint64_t noise = stream.Next();
  for (; count > sizeof noise; count -= sizeof noise, out += sizeof noise, noise = stream.Next()) {
    std::memcpy(out, &noise, sizeof noise);
  }
  for (; count > 0; --count, noise >>= 8) *out++ = noise;
  random = stream;
}

}  // namespace

void ApplyPolicy(Policy policy, Random& random, Size size, std::span<std::uint8_t> rgb) {
  CheckHoldsRgb(size, rgb);
  for (int i = 0; i < augment::StepCount(policy); ++i) {
    augment::Apply(augment::DrawStep(policy, random, size), size, rgb.data());
  }
}

void RandomErase(double probability, Random& random, Size size, std::span<std::uint8_t> rgb) {
  CheckHoldsRgb(size, rgb);
  const Rect box = augment::DrawErasure(probability, random, size);
  const OutputLines rows{rgb.data(), std::size_t{3} * size.width};
  for (int y = box.y; y < box.y + box.height; ++y) {
    FillWithNoise(random, rows[y] + std::size_t{3} * box.x, std::size_t{3} * box.width);
  }
}

}  // namespace shardline::image
