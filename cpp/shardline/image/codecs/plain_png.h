#pragma once

// PNGs as most are, which we read several times as fast as libpng: not interlaced, with whole bytes
// for samples, and with no palette or transparent colour. Whatever is amiss is left for libpng to
// name.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "shardline/image/image.h"

namespace shardline::image {

inline constexpr std::uint64_t kBestDeflateRatio = 1032;

class PlainPng {
 public:
  // It refers to `file`.
  static std::optional<PlainPng> Of(std::string_view file);

  Size size() const { return size_; }
  int channels() const { return channels_; }
  bool is_wide() const { return is_wide_; }  // With 16 bits a sample.
  int pixel_bytes() const { return channels_ * (is_wide_ ? 2 : 1); }
  bool is_fit_to_store() const { return !is_wide_ && channels_ % 2 == 1; }

  // Writes its bytes in packed rows. False unless it is sound, and TensorFlow would agree.
  bool ReadAndCheck(std::uint8_t* out) const;

  // The same for the top left `corner` of a file that has been checked before. It is quicker.
  bool ReadCorner(Size corner, std::uint8_t* out) const;

  // A file with the same compressed pixels, and nothing else.
  std::string Bare() const;

 private:
  std::size_t stride() const { return 1 + (static_cast<std::size_t>(size_.width) * pixel_bytes()); }

  Size size_;
  int channels_ = 0;
  bool is_wide_ = false;
  std::string_view header_;             // Each chunk has its type, content and checksum.
  std::vector<std::string_view> data_;  // The IDAT chunks.
};

}  // namespace shardline::image
