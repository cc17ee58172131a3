#include <algorithm>
#include <utility>

#include "shardline/image/jpeg/entropy/lanes.h"
#include "shardline/image/jpeg/pixels/idct.h"
#include "shardline/image/resize/filter.h"
#include "shardline/image/simd/kernels.h"

namespace shardline::image {
namespace {

// The sum has 7 fractional bits, starts at one half, and each product is rounded.
std::uint8_t WeightedSum(InputLines pixels, Lines<const std::int16_t> weights, int count) {
  int sum = 1 << 6;
  for (int k = 0; k < count; ++k) sum += ((*pixels[k] << 7) * *weights[k] + (1 << 14)) >> 15;
  return std::min(sum >> 7, 255);
}

void PlainBlend(InputLines in, const Taps* taps, std::size_t count, std::size_t length,
                OutputLines out) {
  for (std::size_t line = 0; line < count; ++line) {
    const Taps& tap = taps[line];
    for (std::size_t x = 0; x < length; ++x) {
      out[line][x] = WeightedSum({in[tap.first] + x, in.stride}, {tap.weights, 1}, tap.count);
    }
  }
}

void PlainBlendAcross(InputLines in, const Filter& filter, std::size_t count, OutputLines out) {
  const std::size_t length = filter.padded_count();
  for (std::size_t line = 0; line < count; ++line) {
    for (std::size_t x = 0; x < length; ++x) {
      out[line][x] =
          WeightedSum({in[line] + filter.first[x], 1}, {&filter.weights[x], length}, filter.taps);
    }
  }
}

void PlainTranspose(InputLines in, std::size_t width, std::size_t height, OutputLines out) {
  for (std::size_t y = 0; y < height; ++y) {
    for (std::size_t x = 0; x < width; ++x) out[x][y] = in[y][x];
  }
}

void PlainToRgb(InputLines ycbcr, std::size_t count, std::uint8_t* rgb) {
  // Sums have 6 fractional bits.
  const auto times = [](int chroma, int factor) {
    return ((chroma - 128) * 128 * factor + (1 << 14)) >> 15;
  };
  for (std::size_t i = 0; i < count; ++i) {
    const int luma = (ycbcr[0][i] << 6) + (1 << 5);
    const int cb = ycbcr[1][i];
    const int cr = ycbcr[2][i];
    for (const int part : {times(cr, kRedOfCr), times(cb, kGreenOfCb) + times(cr, kGreenOfCr),
                           times(cb, kBlueOfCb)}) {
      *rgb++ = std::clamp((luma + part) >> 6, 0, 255);
    }
  }
}

using BlockLine = std::array<std::int16_t, jpeg::kBlockSide>;

// Sums wrap, as they do in vectors. Only coefficients that no picture gives are so large.
BlockLine TransformLine(const BlockLine& in, int side) {
  const auto weighted = [&](int frequency, int pixel) {
    return (in[frequency] * jpeg::Basis(side, frequency, pixel) + (1 << 14)) >> 15;
  };
  BlockLine out{};
  if (side == 1) return {static_cast<std::int16_t>(weighted(0, 0))};
  for (int k = 0; k < side; k += 2) out[k / 2] = in[k];
  const BlockLine even = TransformLine(out, side / 2);
  for (int pixel = 0; pixel < side / 2; ++pixel) {
    int odd = 0;
    for (int k = 1; k < side; k += 2) odd += weighted(k, pixel);
    out[pixel] = static_cast<std::int16_t>(even[pixel] + odd);
    out[side - 1 - pixel] = static_cast<std::int16_t>(even[pixel] - odd);
  }
  return out;
}

void PlainInverseDct(const jpeg::Strip& strip, std::int16_t* coefficients, OutputLines out) {
  const int side = strip.side;
  for (std::size_t block = 0; block < strip.width / side; ++block) {
    std::array<BlockLine, jpeg::kBlockSide> columns{};
    for (int v = 0; v < side; ++v) {
      const std::size_t column = strip.Column(block, v);
      BlockLine line{};
      for (int u = 0; u < side; ++u) {
        const std::int16_t coefficient = std::exchange(coefficients[u * strip.width + column], 0);
        line[u] =
            static_cast<std::int16_t>(coefficient * strip.steps[u][column % jpeg::kStripGroup]);
      }
      line = TransformLine(line, side);
      for (int x = 0; x < side; ++x) columns[x][v] = line[x];
    }
    for (int x = 0; x < side; ++x) {
      const BlockLine line = TransformLine(columns[x], side);
      for (int y = 0; y < side; ++y) {
        const int pixel = 128 + ((line[y] + (1 << (jpeg::kPixelBits - 1))) >> jpeg::kPixelBits);
        out[y][block * side + x] = std::clamp(pixel, 0, 255);
      }
    }
  }
}

// Runs each lane to its end in turn.
template <typename Record>
void RunLanesPlainly(jpeg::Lanes& lanes, const std::uint8_t* bytes, Record record) {
  for (int number = 0; number < jpeg::kLanes; ++number) {
    for (jpeg::Lane& lane = lanes.lane[number]; !lane.done();) {
      const std::uint64_t window = jpeg::WindowAt(bytes, lane.bit);
      jpeg::Symbol symbol = lanes.table_at[lane.slot]->Lookup(window);
      if (symbol.bits == 0) symbol = lanes.Rare(bytes, lane.bit, lane.slot, lane);
      const std::uint32_t last = std::min(lane.slot + symbol.advance - 1, lane.slot | 63);
      lane.bit += symbol.bits;
      lane.slot = last + 1;
      record(number, last, symbol.Value(window));
    }
  }
}

void PlainParseLanes(jpeg::ParsingLanes& lanes, const std::uint8_t* bytes) {
  RunLanesPlainly(lanes, bytes, [&](int lane, std::uint32_t slot, std::int16_t) {
    lanes.block_ends[lane][slot / jpeg::kBlockArea] = lanes.lane[lane].bit;
  });
}

void PlainDecodeLanes(jpeg::DecodingLanes& lanes, const std::uint8_t* bytes) {
  RunLanesPlainly(lanes, bytes, [&](int lane, std::uint32_t slot, std::int16_t value) {
    lanes.coefficients[lane][lanes.place_of[slot]] = value;
  });
}

}  // namespace

const Kernels& PlainKernels() {
  static constexpr Kernels kPlain{"plain",          PlainBlend,      PlainTranspose,
                                  PlainToRgb,       PlainInverseDct, PlainParseLanes,
                                  PlainDecodeLanes, PlainBlendAcross};
  return kPlain;
}

}  // namespace shardline::image
