#include "shardline/image/codecs/jpeg/cmyk.h"

#include <fmt/core.h>
#include <lcms2.h>

#include <algorithm>
#include <memory>
#include <vector>

namespace shardline::image {
namespace {

using IccProfile = std::unique_ptr<void, decltype(&cmsCloseProfile)>;
using IccTransform = std::unique_ptr<void, decltype(&cmsDeleteTransform)>;

// Null if the profile is missing, damaged or for another colour space.
IccTransform TransformToSrgb(std::string_view profile, Ink ink) {
  IccTransform transform(nullptr, cmsDeleteTransform);
  if (profile.empty()) return transform;
  const IccProfile source(cmsOpenProfileFromMem(profile.data(), profile.size()), cmsCloseProfile);
  const IccProfile srgb(cmsCreate_sRGBProfile(), cmsCloseProfile);
  if (source && srgb && cmsGetColorSpace(source.get()) == cmsSigCmykData) {
    transform.reset(cmsCreateTransform(source.get(),
                                       ink == Ink::kInverted ? TYPE_CMYK_8_REV : TYPE_CMYK_8,
                                       srgb.get(), TYPE_RGB_8, INTENT_PERCEPTUAL, 0));
  }
  return transform;
}

void MixIdealInks(const std::uint8_t* cmyk, Ink ink, std::size_t count, std::uint8_t* rgb) {
  const unsigned to_light = ink == Ink::kInverted ? 0 : 255;
  for (; count > 0; --count, cmyk += 4) {
    for (int c = 0; c < 3; ++c) *rgb++ = ((cmyk[c] ^ to_light) * (cmyk[3] ^ to_light) + 127) / 255;
  }
}

}  // namespace

void CmykToRgb(Pixels& pixels, Ink ink, std::string_view profile) {
  const IccTransform transform = TransformToSrgb(profile, ink);
  const std::size_t width = pixels.size.width;
  std::vector<std::uint8_t> row(width * 3);
  for (int y = 0; y < pixels.size.height; ++y) {
    const std::uint8_t* const cmyk = &pixels.data[y * width * 4];
    if (transform) {
      cmsDoTransform(transform.get(), cmyk, row.data(), width);
    } else {
      MixIdealInks(cmyk, ink, width, row.data());
    }
    std::ranges::copy(row, &pixels.data[y * row.size()]);
  }
  pixels.channels = 3;
  pixels.data.resize(Area(pixels.size) * 3);
}

std::string CmykVersion() { return fmt::format("lcms {}", cmsGetEncodedCMMversion()); }

}  // namespace shardline::image
