#pragma once

// The inner loops of decoding and resizing. They are integer arithmetic, so every CPU gives the
// same bytes.

#include <cstddef>
#include <cstdint>
#include <vector>

namespace shardline::image {

struct Filter;

namespace jpeg {
struct DecodingLanes;
struct Strip;
struct ParsingLanes;
}  // namespace jpeg

// Weights are fractions of this. It is one short of 2^15, to fit a signed 16-bit lane.
inline constexpr int kWeightOne = 32767;

// Transposition works on square tiles of this side.
inline constexpr std::size_t kTile = 16;

// One line of output: the weighted sum of `count` neighbouring lines of input.
struct Taps {
  int first = 0;
  int count = 0;
  const std::int16_t* weights = nullptr;
};

// Lines of bytes, `stride` apart.
template <typename Byte>
struct Lines {
  Byte* data = nullptr;
  std::size_t stride = 0;

  Byte* operator[](std::size_t line) const { return data + line * stride; }
};
using InputLines = Lines<const std::uint8_t>;
using OutputLines = Lines<std::uint8_t>;

// Half of each factor that turns Cb and Cr into colour, in 15 fractional bits.
inline constexpr std::int16_t kRedOfCr = 22970;
inline constexpr std::int16_t kGreenOfCb = -5638;
inline constexpr std::int16_t kGreenOfCr = -11700;
inline constexpr std::int16_t kBlueOfCb = 29032;

struct Kernels {
  const char* name;
  // Fills the first `length` bytes of `out[i]` as `taps[i]` says, for each i below `count`.
  void (*blend)(InputLines in, const Taps* taps, std::size_t count, std::size_t length,
                OutputLines out);
  // out[x][y] = in[y][x]. Both dimensions are rounded up to whole tiles.
  void (*transpose)(InputLines in, std::size_t width, std::size_t height, OutputLines out);
  // Turns `count` pixels from three lines, of Y, Cb and Cr, into packed RGB.
  void (*to_rgb)(InputLines ycbcr, std::size_t count, std::uint8_t* rgb);
  // Turns a strip's coefficients into pixels, and leaves zeros in their place.
  void (*inverse_dct)(const jpeg::Strip& strip, std::int16_t* coefficients, OutputLines out);
  // These move lanes on through unstuffed `bytes`, until one or more is done.
  void (*walk_lanes)(jpeg::ParsingLanes& lanes, const std::uint8_t* bytes);
  void (*decode_lanes)(jpeg::DecodingLanes& lanes, const std::uint8_t* bytes);
  // Runs a narrow filter along each of `count` lines, and writes its padding too. It may read 16
  // bytes past a line.
  void (*blend_across)(InputLines in, const Filter& filter, std::size_t count, OutputLines out);
};

// Plain C++: the definition that the vector code must match.
const Kernels& PlainKernels();

// The vector kernels that this CPU can run, fastest first. Never empty.
const std::vector<Kernels>& VectorKernels();

}  // namespace shardline::image
