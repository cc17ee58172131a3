#include "shardline/image/crop.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "shardline/base/error.h"
#include "shardline/image/codecs/decoder.h"
#include "shardline/image/codecs/jpeg/jpeg_reader.h"
#include "shardline/image/codecs/plain_png.h"
#include "shardline/image/jpeg/index.h"
#include "shardline/image/jpeg/indexed_crop.h"
#include "shardline/image/resize/resize.h"
#include "shardline/image/scratch.h"

namespace shardline::image {
namespace {

void CheckAgainstHeader(const CropSpec& spec, Size size) {
  if (size != spec.size) {
    throw BadImage(reason::kCorrupt,
                   fmt::format("the image measures {} x {}, but its record says {} x {}",
                               size.width, size.height, spec.size.width, spec.size.height));
  }
  const Rect& crop = spec.crop;
  if (crop.x < 0 || crop.y < 0 || crop.width <= 0 || crop.height <= 0 ||
      crop.width > size.width - crop.x || crop.height > size.height - crop.y) {
    throw Error(ErrorKind::kUsage, "a crop of {} x {} at ({}, {}) is not within {} x {}",
                crop.width, crop.height, crop.x, crop.y, size.width, size.height);
  }
}

// Grey fills the first third. Spreading it from the back overwrites nothing still needed.
void SpreadGrey(Size size, std::uint8_t* rgb) {
  for (std::size_t i = Area(size); i-- > 0;) {
    const std::uint8_t grey = rgb[i];
    std::fill_n(rgb + 3 * i, 3, grey);
  }
}

bool CropByIndex(const JpegReader& header, const CropSpec& spec, std::uint8_t* rgb) {
  if (spec.jpeg_index.empty()) return false;
  const std::optional<jpeg::Scan> scan = jpeg::DescribeScan(header);
  const int reduction =
      header.ReductionFor({spec.crop.width, spec.crop.height}, spec.target, jpeg::kReductionMargin);
  const jpeg::IndexedCrop crop{spec.jpeg_index, spec.crop, reduction, spec.target, spec.flip};
  if (!scan || !jpeg::DecodeIndexedCrop(*scan, crop, rgb)) return false;
  if (header.components() == 1) SpreadGrey(spec.target, rgb);
  return true;
}

void CropByLibjpeg(JpegReader& reader, const CropSpec& spec, std::uint8_t* rgb) {
  const int reduction = reader.ReductionFor({spec.crop.width, spec.crop.height}, spec.target);
  const Size reduced = reader.Start(reduction, JCS_RGB);
  Box box = Reduced(spec.crop, reduction);

  // Colour is interpolated from neighbours, so take a few beyond the crop. libjpeg then moves
  // the left edge out to a whole block.
  constexpr int kNeighbours = 4;
  JDIMENSION left = std::max(static_cast<int>(box.x) - kNeighbours, 0);
  JDIMENSION width =
      std::min(static_cast<int>(box.x + box.width) + kNeighbours, reduced.width) - left;
  jpeg_crop_scanline(reader.info(), &left, &width);
  const int top = static_cast<int>(box.y);
  const int height = static_cast<int>(std::ceil(box.y + box.height)) - top;
  if (top > 0) jpeg_skip_scanlines(reader.info(), top);

  const std::size_t stride = Scratch::Stride(width * 3);
  thread_local std::vector<std::uint8_t> buffer;
  const Scratch rows(buffer, stride * height);
  reader.ReadRows({rows.data(), stride}, height);
  box.x -= left;
  box.y -= top;
  Resize({{rows.data(), stride}, 3, box, spec.target, spec.flip}, rgb);
}

void CropJpeg(const CropSpec& spec, std::uint8_t* rgb) {
  JpegReader reader(spec.encoded);
  CheckAgainstHeader(spec, reader.size());
  if (!CropByIndex(reader, spec, rgb)) CropByLibjpeg(reader, spec, rgb);
}

void CropPng(const CropSpec& spec, std::uint8_t* rgb) {
  const auto resize = [&](InputLines rows, int channels) {
    Resize({rows, channels, Reduced(spec.crop), spec.target, spec.flip}, rgb);
    if (channels == 1) SpreadGrey(spec.target, rgb);
  };
  const std::optional<PlainPng> png = PlainPng::Of(spec.encoded);
  CheckAgainstHeader(spec, png ? png->size() : kPngCodec.read_header(spec.encoded).size);
  if (png && png->is_fit_to_store()) {
    const Size corner = {spec.crop.x + spec.crop.width, spec.crop.y + spec.crop.height};
    const std::size_t stride = static_cast<std::size_t>(corner.width) * png->channels();
    thread_local std::vector<std::uint8_t> buffer;
    const Scratch rows(buffer, stride * corner.height);
    if (png->ReadCorner(corner, rows.data())) return resize({rows.data(), stride}, png->channels());
  }
  const Pixels pixels = kPngCodec.decode(spec.encoded, {}).pixels;
  resize(RowsOf(pixels), pixels.channels);
}

}  // namespace

void DecodeCrop(const CropSpec& spec, std::span<std::uint8_t> rgb) {
  const auto [width, height] = spec.target;
  if (width <= 0 || height <= 0 || rgb.size() < Area(spec.target) * 3) {
    throw Error(ErrorKind::kUsage, "cannot resize to {} x {} in {} bytes", width, height,
                rgb.size());
  }
  const Codec& codec = Sniff(spec.encoded);
  if (&codec == &kJpegCodec) {
    CropJpeg(spec, rgb.data());
  } else if (&codec == &kPngCodec) {
    CropPng(spec, rgb.data());
  } else {
    throw BadImage(reason::kUnsupported,
                   fmt::format("a record holds JPEG or PNG, but this is {}", codec.name));
  }
}

bool IsIndexOf(std::string_view jpeg_index, std::string_view encoded) {
  const bool is_ignored = jpeg_index.empty() || jpeg_index[0] != kJpegIndexVersion;
  return is_ignored || jpeg::IndexOf(JpegReader(encoded)) == jpeg_index;
}

}  // namespace shardline::image
