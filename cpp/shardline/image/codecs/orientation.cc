#include "shardline/image/codecs/orientation.h"

#include <algorithm>
#include <cstddef>
#include <utility>

#include "shardline/image/bytes.h"

namespace shardline::image {
namespace {

constexpr std::string_view kExifPrefix{"Exif\0\0", 6};
constexpr std::uint32_t kOrientationTag = 0x0112;
constexpr std::size_t kExifEntryBytes = 12;

// The bytes in one value of a TIFF integer type, or 0 for any other type.
std::size_t IntegerTypeBytes(std::uint32_t type) {
  switch (type) {
    case 1:  // BYTE
      return 1;
    case 3:  // SHORT
    case 8:  // SSHORT
      return 2;
    case 4:  // LONG
    case 9:  // SLONG
      return 4;
    default:
      return 0;
  }
}

// Fills `out` from `in`, moving by `across` bytes for each column and `down` for each row.
template <int kChannels>
void CopyStrided(const std::uint8_t* in, std::ptrdiff_t across, std::ptrdiff_t down, Pixels& out) {
  // A quarter turn reads down columns; narrow bands keep those rows in cache.
  constexpr int kBand = 64;
  const auto [width, height] = out.size;
  for (int left = 0; left < width; left += kBand) {
    const int right = std::min(left + kBand, width);
    for (std::ptrdiff_t y = 0; y < height; ++y) {
      std::uint8_t* const row = out.data.data() + y * width * kChannels;
      for (int x = left; x < right; ++x) {
        std::copy_n(in + (y * down + x * across), kChannels, row + x * kChannels);
      }
    }
  }
}

}  // namespace

int ExifOrientation(std::string_view exif) {
  while (exif.starts_with(kExifPrefix)) exif.remove_prefix(kExifPrefix.size());
  if (!exif.starts_with("II") && !exif.starts_with("MM")) return kUpright;
  const ByteOrder order = exif[0] == 'I' ? ByteOrder::kLittle : ByteOrder::kBig;

  // Only the first directory describes the picture; the second is its thumbnail's.
  const std::uint64_t directory = IntegerAt(exif, 4, 4, order);
  const std::uint32_t entries = IntegerAt(exif, directory, 2, order);
  for (std::uint32_t i = 0; i < entries; ++i) {
    const std::uint64_t entry = directory + 2 + i * kExifEntryBytes;
    if (!Holds(exif, entry, kExifEntryBytes)) break;
    if (IntegerAt(exif, entry, 2, order) != kOrientationTag) continue;
    const std::size_t length = IntegerTypeBytes(IntegerAt(exif, entry + 2, 2, order));
    const std::uint32_t value = IntegerAt(exif, entry + 8, length, order);
    return value >= 1 && value <= 8 ? static_cast<int>(value) : kUpright;
  }
  return kUpright;
}

Pixels TurnUpright(Pixels pixels, int orientation) {
  if (orientation == kUpright) return pixels;
  const auto [width, height] = pixels.size;
  const std::uint8_t* corner = pixels.data.data();
  std::ptrdiff_t across = pixels.channels;
  std::ptrdiff_t down = across * width;
  if (orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8) {
    corner += across * (width - 1);
    across = -across;
  }
  if (orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7) {
    corner += down * (height - 1);
    down = -down;
  }
  Pixels upright{pixels.size, pixels.channels, std::vector<std::uint8_t>(pixels.data.size())};
  if (orientation >= 5) {
    std::swap(across, down);
    upright.size = {height, width};
  }
  (pixels.channels == 1 ? CopyStrided<1> : CopyStrided<3>)(corner, across, down, upright);
  return upright;
}

}  // namespace shardline::image
