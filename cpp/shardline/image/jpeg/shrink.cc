#include "shardline/image/jpeg/shrink.h"

#include <algorithm>

#include "shardline/image/codecs/decoder.h"
#include "shardline/image/jpeg/index.h"
#include "shardline/image/jpeg/indexed_crop.h"

namespace shardline::image::jpeg {
namespace {

bool HasBlockForEachPixel(const Scan& scan, Size target) {
  return std::max(scan.mcu_pixels.width, scan.mcu_pixels.height) <= 2 * kBlockSide &&
         scan.size.width >= kBlockSide * target.width &&
         scan.size.height >= kBlockSide * target.height;
}

// A DC coefficient is eight times its block's mean, so the parser has read such a picture already.
void ShrinkBlockMeans(const Scan& scan, const ParsedScan& parsed, Pixels& out) {
  struct Means {
    std::vector<std::uint8_t> pixels;
    std::size_t stride = 0;
    Size blocks;
    int step = 0;
  };
  std::array<Means, kMaxComponents> means;
  std::vector<PlaneCrop> crops;
  for (const Component& component : scan.components) {
    Means& plane = means[crops.size()];
    plane = {std::vector<std::uint8_t>(scan.McuCount() * Area(component.blocks)),
             static_cast<std::size_t>(scan.mcus.width * component.blocks.width), component.blocks,
             component.quantisation->quantval[0]};
    const Rect whole{0, 0, scan.size.width, scan.size.height};
    crops.push_back({{plane.pixels.data(), plane.stride}, InPlane(scan, component, 1, whole)});
  }

  DcSums sums(scan, parsed);
  for (int y = 0; y < scan.mcus.height; ++y) {
    for (int x = 0; x < scan.mcus.width; ++x) {
      sums.TakeMcu([&](const McuBlock& block, int dc) {
        Means& plane = means[block.component];
        const std::size_t row = y * plane.blocks.height + block.y;
        plane.pixels[row * plane.stride + x * plane.blocks.width + block.x] =
            std::clamp(128 + ((dc * plane.step + 4) >> 3), 0, 255);
      });
    }
  }
  Compose(scan, crops, out.size, false, out.data.data(), VectorKernels().front());
}

}  // namespace

std::optional<Pixels> Shrink(const JpegReader& header, Size target, Detail detail) {
  const std::optional<Scan> scan = DescribeScan(header);
  const std::optional<ParsedScan> parsed = scan ? ParseScan(*scan) : std::nullopt;
  if (!parsed) return std::nullopt;
  Pixels pixels = BlankPixels(target, header.components());
  if (detail == Detail::kAsJpegKeeps && HasBlockForEachPixel(*scan, target)) {
    ShrinkBlockMeans(*scan, *parsed, pixels);
    return pixels;
  }
  const double margin = detail == Detail::kFine ? kReductionMargin : 1;
  const std::string index = WriteIndex(*scan, *parsed);
  const IndexedCrop whole{index,
                          {0, 0, scan->size.width, scan->size.height},
                          header.ReductionFor(scan->size, target, margin),
                          target};
  if (!DecodeIndexedCrop(*scan, whole, pixels.data.data())) return std::nullopt;
  return pixels;
}

}  // namespace shardline::image::jpeg
