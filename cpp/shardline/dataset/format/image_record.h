#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "shardline/dataset/format/manifest.h"
#include "shardline/image/image.h"

namespace shardline::dataset {

// One record, under the ImageNet keys. Its views last as long as the bytes they point into.
struct ImageRecord {
  std::string_view encoded;
  image::Format format = image::Format::kJpeg;
  image::Size size;
  int channels = 3;
  std::string_view filename;
  std::vector<std::int64_t> labels;
  std::vector<std::string_view> label_names;
  std::string_view jpeg_index;  // Optional: where decoding may start within `encoded`.

  bool operator==(const ImageRecord&) const = default;
};

std::string_view FormatName(image::Format format);  // "jpeg" or "png"

// A tf.train.Example.
std::string EncodeRecord(const ImageRecord& record);

// Throws kData, with the cause alone, unless this is a record that suits the manifest.
ImageRecord ParseRecord(std::string_view example, const Manifest& manifest);

// Resizes all of a record's image to `target`, through its JPEG index if it has one. Throws
// BadImage.
void DecodeWhole(const ImageRecord& record, image::Size target, std::span<std::uint8_t> rgb);

}  // namespace shardline::dataset
