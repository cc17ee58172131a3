#include "shardline/commands/demo_images.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "shardline/base/random.h"
#include "shardline/base/threads/thread_pool.h"
#include "shardline/image/codecs/orientation.h"
#include "shardline/image/encode.h"
#include "shardline/storage/objects.h"
#include "shardline/storage/paths/path.h"

namespace shardline::commands {
namespace {

struct Shape {
  const char* name;
  bool (*covers)(double x, double y);  // Within the square from -1 to 1.
};

constexpr std::array kShapes = {
    Shape{"circle", [](double x, double y) { return (x * x) + (y * y) < 1; }},
    Shape{"cross", [](double x, double y) { return std::min(std::abs(x), std::abs(y)) < 0.3; }},
    Shape{"ring", [](double x, double y) { return std::abs((x * x) + (y * y) - 0.7) < 0.3; }},
    Shape{"square", [](double x, double y) { return std::max(std::abs(x), std::abs(y)) < 0.9; }},
    Shape{"triangle", [](double x, double y) { return 2 * std::abs(x) < y + 1; }},
};

// A light shape on a dark, noisy ground. Only its outline tells the class.
image::Pixels DrawShape(const Shape& shape, std::uint64_t seed) {
  constexpr int kSide = 64;
  Random random{seed};
  const double radius = random.Uniform(13, 21);
  const double centre_x = random.Uniform(26, 38);
  const double centre_y = random.Uniform(26, 38);
  std::array<std::array<double, 2>, 3> channels{};
  for (auto& levels : channels) levels = {random.Uniform(0, 100), random.Uniform(110, 230)};

  image::Pixels pixels{{kSide, kSide}, 3, {}};
  for (int row = 0; row < kSide; ++row) {
    for (int column = 0; column < kSide; ++column) {
      const double x = (column - centre_x) / radius;
      const double y = (row - centre_y) / radius;
      const bool inside = std::abs(x) < 1 && std::abs(y) < 1 && shape.covers(x, y);
      const double noise = random.Uniform(0, 24);
      for (const auto& [ground, ink] : channels) {
        pixels.data.push_back(static_cast<std::uint8_t>((inside ? ink : ground) + noise));
      }
    }
  }
  return pixels;
}

}  // namespace

void WriteDemoImages(storage::Storage& storage, const std::string& folder) {
  constexpr std::size_t kImages = 1500;
  constexpr int kQuality = 90;
  constexpr int kWritesInFlight = 16;
  const auto write = [&](const std::string& name, std::string_view bytes) {
    storage::WriteObject(storage, storage::Join(folder, name), bytes);
  };
  ParallelFor(kImages, kWritesInFlight, [&](std::size_t i) {
    const Shape& shape = kShapes[i % kShapes.size()];
    write(fmt::format("{}/{:03}.jpg", shape.name, i / kShapes.size()),
          image::EncodeJpeg(DrawShape(shape, i), kQuality));
  });

  const image::Pixels circle = DrawShape(kShapes[0], kImages);
  const std::string jpeg = image::EncodeJpeg(circle, kQuality);
  write("circle/really-a-png.jpg", image::EncodePng(circle));
  write("circle/cut-short.jpg", jpeg.substr(0, jpeg.size() * 2 / 3));
  write("cross/empty.jpg", "");
  write("ring/not-found.jpg", "<!DOCTYPE html><html><body>404 Not Found</body></html>\n");
  write("square/Thumbs.db", "thumbnails");

  // For `audit` to find.
  const auto jpeg_of = [&](const image::Pixels& pixels) {
    return image::EncodeJpeg(pixels, kQuality);
  };
  const auto drawn = [](std::size_t i) { return DrawShape(kShapes[i % kShapes.size()], i); };
  constexpr int kMirrored = 2;  // As EXIF numbers it.
  write("cross/copy of 023.jpg", jpeg_of(drawn(116)));
  write("triangle/mirrored.jpg", jpeg_of(image::TurnUpright(drawn(9), kMirrored)));
  write("triangle/misfiled.png", image::EncodePng(drawn(12)));
  write("square/black.jpg", jpeg_of({{64, 64}, 1, std::vector<std::uint8_t>(64 * 64)}));
}

}  // namespace shardline::commands
