#pragma once

// The operations that TrivialAugment and RandAugment choose from, as Pillow defines them.

#include <array>
#include <cstdint>
#include <string_view>

#include "shardline/image/augment/kernels.h"
#include "shardline/image/image.h"

namespace shardline::image::augment {

// The comments say what the magnitude is.
enum class Operation : std::uint8_t {
  kIdentity,
  kShearX,      // Pixels to the left for each row down, from -1 to 1.
  kShearY,      // Pixels up for each column across, from -1 to 1.
  kTranslateX,  // Pixels to the right.
  kTranslateY,  // Pixels down.
  kRotate,      // Degrees anticlockwise about the centre, from -180 to 180.
  kBrightness,  // For these four, the enhancement factor less one, from -0.99 to 0.99.
  kColor,
  kContrast,
  kSharpness,
  kPosterize,  // Bits kept, from 0 to 8.
  kSolarize,   // The least level that is inverted, from 0 to 255.
  kAutoContrast,
  kEqualize,
};

inline constexpr auto kOperationNames = std::to_array<std::string_view>(
    {"Identity", "ShearX", "ShearY", "TranslateX", "TranslateY", "Rotate", "Brightness", "Color",
     "Contrast", "Sharpness", "Posterize", "Solarize", "AutoContrast", "Equalize"});

struct Step {
  Operation operation = Operation::kIdentity;
  double magnitude = 0;
};

// Changes packed RGB pixels in place.
void Apply(Step step, Size size, std::uint8_t* rgb, const Kernels& kernels = FastestKernels());

}  // namespace shardline::image::augment
