#include "shardline/dataset/format/image_record.h"

#include <utility>

#include "shardline/base/error.h"
#include "shardline/image/crop.h"
#include "shardline/record/example.h"

namespace shardline::dataset {
namespace {

constexpr std::string_view kEncodedKey = "image/encoded";
constexpr std::string_view kLabelKey = "image/class/label";
constexpr std::string_view kTextKey = "image/class/text";
constexpr std::string_view kFilenameKey = "image/filename";
constexpr std::string_view kHeightKey = "image/height";
constexpr std::string_view kWidthKey = "image/width";
constexpr std::string_view kChannelsKey = "image/channels";
constexpr std::string_view kFormatKey = "image/format";
constexpr std::string_view kJpegIndexKey = "shardline/jpeg_index";

std::string_view OneString(const record::Feature& feature) {
  if (feature.bytes.size() == 1) return feature.bytes.front();
  throw Error(ErrorKind::kData, "the record's {} is not one string", feature.key);
}

int OneDimension(const record::Feature& feature) {
  if (feature.ints.size() == 1 && feature.ints.front() > 0 &&
      std::cmp_less_equal(feature.ints.front(), image::kMaxPixels)) {
    return static_cast<int>(feature.ints.front());
  }
  throw Error(ErrorKind::kData, "the record's {} is not one positive number", feature.key);
}

void CheckRecord(const ImageRecord& record, const Manifest& manifest) {
  const std::uint64_t pixels = static_cast<std::uint64_t>(record.size.width) * record.size.height;
  if (record.encoded.empty() || pixels == 0 || pixels > image::kMaxPixels) {
    throw Error(ErrorKind::kData, "the record lacks an image of a size we accept");
  }
  if (!manifest.multi_label && record.labels.size() != 1) {
    throw Error(ErrorKind::kData, "the record has {} labels, not one", record.labels.size());
  }
  for (const std::int64_t label : record.labels) {
    if (label < 0 || label >= std::ssize(manifest.classes)) {
      throw Error(ErrorKind::kData, "the record has label {}, and ids run from 0 to {}", label,
                  std::ssize(manifest.classes) - 1);
    }
  }
}

}  // namespace

std::string_view FormatName(image::Format format) {
  return format == image::Format::kPng ? "png" : "jpeg";
}

std::string EncodeRecord(const ImageRecord& record) {
  record::ExampleWriter example;
  example.AddInts(kLabelKey, record.labels);
  example.AddBytes(kTextKey, record.label_names);
  example.AddBytes(kFilenameKey, record.filename);
  example.AddInt(kHeightKey, record.size.height);
  example.AddInt(kWidthKey, record.size.width);
  example.AddInt(kChannelsKey, record.channels);
  example.AddBytes(kFormatKey, FormatName(record.format));
  if (!record.jpeg_index.empty()) example.AddBytes(kJpegIndexKey, record.jpeg_index);
  example.AddBytes(kEncodedKey, record.encoded);
  return std::move(example).Finish();
}

ImageRecord ParseRecord(std::string_view example, const Manifest& manifest) {
  ImageRecord record;
  record::ForEachFeature(example, [&](const record::Feature& feature) {
    if (feature.key == kEncodedKey) record.encoded = OneString(feature);
    if (feature.key == kJpegIndexKey) record.jpeg_index = OneString(feature);
    if (feature.key == kLabelKey) record.labels = feature.ints;
    if (feature.key == kTextKey) record.label_names = feature.bytes;
    if (feature.key == kFilenameKey) record.filename = OneString(feature);
    if (feature.key == kHeightKey) record.size.height = OneDimension(feature);
    if (feature.key == kWidthKey) record.size.width = OneDimension(feature);
    if (feature.key == kChannelsKey) record.channels = OneDimension(feature);
    if (feature.key == kFormatKey && OneString(feature) == FormatName(image::Format::kPng)) {
      record.format = image::Format::kPng;
    }
  });
  CheckRecord(record, manifest);
  return record;
}

void DecodeWhole(const ImageRecord& record, image::Size target, std::span<std::uint8_t> rgb) {
  image::DecodeCrop({.encoded = record.encoded,
                     .size = record.size,
                     .crop = {0, 0, record.size.width, record.size.height},
                     .target = target,
                     .jpeg_index = record.jpeg_index},
                    rgb);
}

}  // namespace shardline::dataset
