// A JPEG, then bytes that steer a crop and make up an index. The parser must accept only what
// libjpeg does, and no index may lead the decoder out of bounds.

#include <cstdlib>
#include <vector>

#include "shardline/image/bytes.h"
#include "shardline/image/codecs/jpeg/jpeg.h"
#include "shardline/image/jpeg/index.h"
#include "shardline/image/jpeg/indexed_crop.h"
#include "shardline/image/jpeg/shrink.h"

namespace shardline::image::jpeg {
namespace {

// Any lengths and predictors, but with the total that Index::Open looks for.
std::string MadeUpIndex(const Scan& scan, std::string_view noise) {
  std::string index(1, kJpegIndexVersion);
  std::size_t bits_left = 8 * scan.data.find("\xff\xd9");
  for (int span = 0; span < scan.SpanCount(); ++span) {
    const std::size_t at = noise.size() - 1 - span * 2 % noise.size();
    const std::size_t wanted = IntegerAt(noise, at, 2, ByteOrder::kLittle) % (1 << 15);
    const std::size_t bits = span + 1 < scan.SpanCount() ? std::min(wanted, bits_left) : bits_left;
    bits_left -= bits;
    index += {static_cast<char>(bits), static_cast<char>(bits >> 8)};
    index.append(4, noise[at]);
  }
  return index;
}

void Exercise(std::string_view file) {
  std::optional<JpegReader> header;
  try {
    header.emplace(file);
  } catch (const BadImage&) {
    return;
  }
  const std::optional<Scan> scan = DescribeScan(*header);
  if (!scan || Area(scan->size) > 1 << 18) return;

  const auto steer = [&](std::size_t i, int range) {
    return Unsigned(file)[file.size() - i] % range;
  };
  const auto [width, height] = scan->size;
  Rect crop{steer(1, width), steer(2, height)};
  crop.width = width - crop.x - steer(3, width - crop.x);
  crop.height = height - crop.y - steer(4, height - crop.y);
  const Size target{1 + steer(5, 40), 1 + steer(6, 40)};
  const int reduction = header->ReductionFor({crop.width, crop.height}, target);
  std::vector<std::uint8_t> out(Area(target) * scan->components.size());
  DecodeIndexedCrop(*scan, {MadeUpIndex(*scan, file), crop, reduction, target}, out.data());

  const std::string index = IndexOf(*header);
  if (index.empty()) return;
  if (!IsCleanJpeg(file) || !Shrink(*header, target, Detail::kAsJpegKeeps) ||
      !DecodeIndexedCrop(*scan, {index, crop, reduction, target}, out.data())) {
    std::abort();
  }
}

}  // namespace
}  // namespace shardline::image::jpeg

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  shardline::image::jpeg::Exercise({reinterpret_cast<const char*>(data), size});
  return 0;
}
