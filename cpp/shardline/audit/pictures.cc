#include "shardline/audit/pictures.h"

#include <algorithm>

#include "shardline/base/hash.h"
#include "shardline/image/encode.h"

namespace shardline::audit {

void ForEachPicture(const Pass& pass, const Pass::Visit& visit) {
  std::size_t first = 0;
  for (const dataset::Split split : dataset::kSplits) {
    pass.Over(split,
              [&](std::size_t number, const RecordPlace& place,
                  const dataset::ImageRecord& record) { visit(first + number, place, record); });
    first += pass.dataset.manifest.splits[split].Records();
  }
}

Pictures ReadPictures(const Pass& pass, bool deeply) {
  const std::size_t count = pass.dataset.manifest.Packed();
  pass.progress.Begin("Looking", count);
  Pictures pictures{std::vector<Picture>(count), std::vector<Likeness>(count),
                    std::vector<Sketch>(deeply ? count : 0),
                    std::vector<Print>(deeply ? count : 0)};
  ForEachPicture(
      pass, [&](std::size_t i, const RecordPlace& place, const dataset::ImageRecord& record) {
        pictures.records[i] = {
            std::string(record.filename), record.labels, place, record.size, record.format,
            record.channels == 1};
        Glimpse glimpse;
        dataset::DecodeWhole(record, {kGlimpseSide, kGlimpseSide}, glimpse);
        pictures.likenesses[i] = {SignatureOf(glimpse), Hash(record.encoded), IsBlank(glimpse)};
        if (!deeply) return;
        pictures.sketches[i] = SketchOf(glimpse);
        pictures.prints[i] = PrintOf(MiniatureOf(record), 0, 0);
      });
  return pictures;
}

std::vector<Sketch> ReadSketches(const Pass& pass) {
  std::vector<Sketch> sketches(pass.dataset.manifest.Packed());
  pass.progress.Begin("Looking more closely", sketches.size());
  ForEachPicture(pass, [&](std::size_t i, const RecordPlace&, const dataset::ImageRecord& record) {
    DecodeLevels(record, kGlimpseSide, sketches[i]);
  });
  return sketches;
}

std::string Thumbnail(storage::Storage& storage, const dataset::Dataset& dataset,
                      const Picture& picture, int side) {
  constexpr int kQuality = 60;
  const auto [width, height] = picture.size;
  const std::int64_t longer = std::max({width, height, side});
  const auto shrink = [&](std::int64_t length) { return std::max<int>(1, length * side / longer); };
  image::Pixels pixels{{shrink(width), shrink(height)}, 3};
  pixels.data.resize(image::Area(pixels.size) * 3);
  VisitRecord(storage, dataset, picture.place, [&](const dataset::ImageRecord& record) {
    dataset::DecodeWhole(record, pixels.size, pixels.data);
  });
  return image::EncodeJpeg(pixels, kQuality);
}

}  // namespace shardline::audit
