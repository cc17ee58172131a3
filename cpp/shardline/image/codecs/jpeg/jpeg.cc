#include "shardline/image/codecs/jpeg/jpeg.h"

#include <fmt/core.h>

#include <utility>
#include <vector>

#include "shardline/image/codecs/jpeg/cmyk.h"
#include "shardline/image/codecs/jpeg/jpeg_reader.h"
#include "shardline/image/resize/resize.h"

namespace shardline::image {
namespace {

Header ReadJpegHeader(std::string_view file) {
  const JpegReader reader(file);
  return {reader.size(), reader.WorkingBytes() + Area(reader.size()) * reader.components()};
}

}  // namespace

const Codec kJpegCodec{
    "jpeg", ReadJpegHeader, [](std::string_view file) { return DecodeJpeg(file, 1); },
    [] {
      return fmt::format("turbo {} with {} and index {}", LIBJPEG_TURBO_VERSION_NUMBER,
                         CmykVersion(), kJpegIndexVersion);
    }};

Decoded DecodeJpeg(std::string_view file, int reduction) {
  JpegReader reader(file);
  const int channels = reader.components();
  const J_COLOR_SPACE colours = channels == 1 ? JCS_GRAYSCALE : channels == 4 ? JCS_CMYK : JCS_RGB;
  const int orientation = reader.Orientation();
  // Photoshop stores ink inverted, and whoever writes its marker does likewise.
  const Ink ink = reader.info()->saw_Adobe_marker != 0 ? Ink::kInverted : Ink::kPlain;

  Pixels pixels = BlankPixels(reader.Start(reduction, colours), channels);
  reader.ReadRows({pixels.data.data(), RowsOf(pixels).stride}, pixels.size.height);
  reader.Finish();
  if (colours == JCS_CMYK) CmykToRgb(pixels, ink, reader.ColourProfile());
  return {std::move(pixels), orientation};
}

bool IsCleanJpeg(std::string_view file) {
  JpegReader reader(file);
  reader.info()->do_block_smoothing = FALSE;
  const Size size = reader.Start(8, JCS_RGB);
  std::vector<std::uint8_t> row(size.width * 3);
  reader.ReadRows({row.data(), 0}, size.height);
  reader.Finish();
  return !reader.blemished();
}

}  // namespace shardline::image
