#include "shardline/image/codecs/jpeg.h"

#include <fmt/core.h>

#include <utility>
#include <vector>

#include "shardline/image/codecs/jpeg_reader.h"
#include "shardline/image/resize.h"

namespace shardline::image {
namespace {

Header ReadJpegHeader(std::string_view file) {
  const JpegReader reader(file);
  return {reader.size(), reader.WorkingBytes() + Area(reader.size()) * reader.components()};
}

}  // namespace

const Codec kJpegCodec{"jpeg", ReadJpegHeader,
                       [](std::string_view file) { return DecodeJpeg(file, 1); },
                       [] { return fmt::format("turbo {}", LIBJPEG_TURBO_VERSION_NUMBER); }};

Decoded DecodeJpeg(std::string_view file, int reduction) {
  JpegReader reader(file, JpegReader::Metadata::kKeep);
  const int orientation = reader.Orientation();
  const bool grey = reader.components() == 1;
  Pixels pixels =
      BlankPixels(reader.Start(reduction, grey ? JCS_GRAYSCALE : JCS_RGB), grey ? 1 : 3);
  reader.ReadRows({pixels.data.data(), RowsOf(pixels).stride}, pixels.size.height);
  reader.Finish();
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
