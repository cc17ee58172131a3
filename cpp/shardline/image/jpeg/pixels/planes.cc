#include "shardline/image/jpeg/pixels/planes.h"

#include <algorithm>
#include <array>
#include <memory>

namespace shardline::image::jpeg {
namespace {

struct Frequency {
  std::uint8_t horizontal;
  std::uint8_t vertical;
};

// The order in which a block's coefficients are coded.
constexpr std::array<Frequency, kBlockArea> kZigzag = [] {
  std::array<Frequency, kBlockArea> order{};
  std::size_t next = 0;
  for (int sum = 0; sum < 2 * kBlockSide - 1; ++sum) {
    for (int i = 0; i <= sum; ++i) {
      const int across = sum % 2 == 0 ? i : sum - i;
      if (across >= kBlockSide || sum - across >= kBlockSide) continue;
      order[next++] = {static_cast<std::uint8_t>(across), static_cast<std::uint8_t>(sum - across)};
    }
  }
  return order;
}();

// For frequencies too high for a reduced picture. No strip reaches it.
constexpr std::uint16_t kDiscarded = kLaneSlots - 1;

Rect McusUnder(const Scan& scan, Rect crop) {
  const auto [width, height] = scan.mcu_pixels;
  const int x = crop.x / width / scan.span_mcus * scan.span_mcus;
  const int y = crop.y / height;
  return {x, y, DivideUp(crop.x + crop.width, width) - x,
          DivideUp(crop.y + crop.height, height) - y};
}

Strip StripOf(const Scan& scan, const Component& component, int side) {
  Strip strip{side, static_cast<std::size_t>(scan.span_mcus * component.blocks.width * side)};
  for (int u = 0; u < side; ++u) {
    for (int v = 0; v < side; ++v) {
      const int step = component.quantisation->quantval[v * kBlockSide + u] << kStepBits;
      std::fill_n(&strip.steps[u][strip.Column(0, v)], kStripGroup / side,
                  static_cast<std::int16_t>(step));
    }
  }
  return strip;
}

std::vector<std::uint8_t>& PlaneBuffer() {
  thread_local std::vector<std::uint8_t> buffer;
  return buffer;
}

void Interleave(InputLines components, std::size_t count, std::uint8_t* rgb) {
  for (std::size_t i = 0; i < count; ++i) {
    for (int c = 0; c < kMaxComponents; ++c) *rgb++ = components[c][i];
  }
}

}  // namespace

Planes::Planes(const Scan& scan, Rect crop, int reduction)
    : scan_(scan), mcus_(McusUnder(scan, crop)), pixels_(PlaneBuffer(), LayOut(crop, reduction)) {
  std::uint8_t* next = pixels_.data();
  for (Plane& plane : planes_) {
    plane.rows.data = next;
    next += BytesOf(plane);
  }
}

std::size_t Planes::LayOut(Rect crop, int reduction) {
  const auto [mcu_width, mcu_height] = scan_.mcu_pixels;
  const Rect within{crop.x - mcus_.x * mcu_width, crop.y - mcus_.y * mcu_height, crop.width,
                    crop.height};
  std::size_t bytes = 0;
  for (const Component& component : scan_.components) {
    const auto [block_width, block_height] = scan_.BlockPixels(component);
    const int side = std::min(std::max(block_width, block_height) / reduction, kBlockSide);
    Plane plane{StripOf(scan_, component, side), component.blocks.height, coefficient_count_};
    plane.rows.stride = Scratch::Stride(DivideUp(mcus_.width, scan_.span_mcus) * plane.strip.width);
    plane.crop = InPlane(scan_, component, side, within);
    coefficient_count_ += plane.strips_per_span * side * plane.strip.width;
    bytes += BytesOf(plane);
    planes_.push_back(plane);
  }
  return bytes;
}

std::size_t Planes::BytesOf(const Plane& plane) const {
  return plane.rows.stride * mcus_.height * plane.strips_per_span * plane.strip.side;
}

WantedCoefficients Planes::Wanted() const {
  WantedCoefficients wanted{};
  for (std::size_t c = 0; c < planes_.size(); ++c) {
    const int highest = planes_[c].strip.side - 1;
    while (kZigzag[wanted[c]].horizontal != highest || kZigzag[wanted[c]].vertical != highest) {
      ++wanted[c];
    }
    ++wanted[c];
  }
  return wanted;
}

void Planes::Arrange(DecodingLanes& lanes) const {
  std::array<std::array<std::uint16_t, kBlockArea>, kMaxComponents> in_first_block{};
  for (std::size_t c = 0; c < planes_.size(); ++c) {
    const Strip& strip = planes_[c].strip;
    std::ranges::transform(kZigzag, in_first_block[c].begin(), [&](Frequency f) {
      const bool is_kept = std::max(f.horizontal, f.vertical) < strip.side;
      return is_kept ? f.horizontal * strip.width + strip.Column(0, f.vertical) : kDiscarded;
    });
  }
  std::uint16_t* place = lanes.place_of.data();
  for (int mcu = 0; mcu < scan_.span_mcus; ++mcu) {
    for (const auto [c, x, y] : scan_.mcu) {
      const Plane& plane = planes_[c];
      const std::uint16_t block = plane.first_coefficient +
                                  y * plane.strip.side * plane.strip.width +
                                  plane.strip.Column(mcu * scan_.components[c].blocks.width + x, 0);
      for (const std::uint16_t within : in_first_block[c]) {
        *place++ = std::min<std::uint16_t>(block + within, kDiscarded);
      }
    }
  }
  std::fill_n(place, kBlockArea, kDiscarded);
  for (auto& strips : lanes.coefficients) std::fill_n(strips.begin(), coefficient_count_, 0);
}

void Planes::Paint(int x, int y, std::int16_t* coefficients, const Kernels& kernels) const {
  const std::size_t column = (x - mcus_.x) / scan_.span_mcus;
  for (const Plane& plane : planes_) {
    const Strip& strip = plane.strip;
    for (int i = 0; i < plane.strips_per_span; ++i) {
      const std::size_t row = ((y - mcus_.y) * plane.strips_per_span + i) * strip.side;
      kernels.inverse_dct(strip, coefficients,
                          {plane.rows[row] + column * strip.width, plane.rows.stride});
      coefficients += strip.side * strip.width;
    }
  }
}

Box InPlane(const Scan& scan, const Component& component, int side, Rect rect) {
  // Rounding down keeps the box within the pixels, where a third would not be exact.
  const auto scaled = [&](std::int64_t pixels, int block_pixels) {
    constexpr int kSteps = 1024;
    const std::int64_t steps = pixels * side * kSteps / block_pixels;
    return static_cast<double>(steps) / kSteps;
  };
  const auto [width, height] = scan.BlockPixels(component);
  return {scaled(rect.x, width), scaled(rect.y, height), scaled(rect.width, width),
          scaled(rect.height, height)};
}

void Compose(const Scan& scan, std::span<const PlaneCrop> planes, Size target, bool flip,
             std::uint8_t* out, const Kernels& kernels) {
  if (planes.size() == 1) {
    Resize({planes[0].rows, 1, planes[0].box, target, flip}, out, kernels);
    return;
  }

  std::array<Pixels, kMaxComponents> stages;
  std::array<InputLines, kMaxComponents> rows;
  std::array<std::shared_ptr<const Resizer>, kMaxComponents> resizers;
  for (int c = 0; c < kMaxComponents; ++c) {
    const ResizeSpec spec =
        ShrinkInStages({planes[c].rows, 1, planes[c].box, target, flip}, stages[c], kernels);
    rows[c] = spec.rows;
    const bool is_alike = c > 0 && planes[c].box == planes[c - 1].box;
    resizers[c] = is_alike ? resizers[c - 1] : std::make_shared<Resizer>(spec, kernels);
  }

  const std::size_t stride = Scratch::Stride(target.width);
  const std::size_t strip_bytes = Resizer::kStripRows * stride;
  static thread_local std::vector<std::uint8_t> buffer;
  const Scratch scratch(buffer, kMaxComponents * strip_bytes);
  const OutputLines strips{scratch.data(), strip_bytes};
  for (int y = 0; y < target.height; ++y, out += 3 * target.width) {
    const int row = y % Resizer::kStripRows;
    if (row == 0) {
      for (int c = 0; c < kMaxComponents; ++c)
        resizers[c]->MakeStrip(rows[c], y, {strips[c], stride});
    }
    const InputLines components{strips.data + row * stride, strip_bytes};
    (scan.is_ycbcr ? kernels.to_rgb : Interleave)(components, target.width, out);
  }
}

}  // namespace shardline::image::jpeg
