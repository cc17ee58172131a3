#pragma once

#include <cstdint>

#include "shardline/image/augment/kernels.h"
#include "shardline/image/image.h"

namespace shardline::image::augment {

// Where in the source each point of the result comes from. (x, y) is for the top left corner.
struct Affine {
  double x = 0;
  double x_per_column = 1;
  double x_per_row = 0;
  double y = 0;
  double y_per_column = 0;
  double y_per_row = 1;
};

// Anticlockwise about the centre.
Affine Rotation(double degrees, Size size);

// Gives each pixel of `rgb` the nearest of `source`, or black where that is outside it. They have
// the same size and do not overlap, and kSampleOverread bytes after `source` can be read.
void Warp(const Affine& affine, InputLines source, Size size, std::uint8_t* rgb,
          const Kernels& kernels);

}  // namespace shardline::image::augment
