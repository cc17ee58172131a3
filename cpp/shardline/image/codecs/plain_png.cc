#include "shardline/image/codecs/plain_png.h"

#include <libdeflate.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <new>

#include "shardline/image/bytes.h"
#include "shardline/image/codecs/png_filters.h"
#include "shardline/image/encode.h"
#include "shardline/image/scratch.h"

namespace shardline::image {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kPngStart = "\x89PNG\r\n\x1a\n";
constexpr std::string_view kPngEnd = "\0\0\0\0IEND\xae\x42\x60\x82"sv;
constexpr std::size_t kPngHeaderBytes = 13;

std::string_view ContentOf(std::string_view chunk) { return chunk.substr(4, chunk.size() - 8); }

void AppendBigEndian(std::string& out, std::uint32_t value) {
  for (int shift = 24; shift >= 0; shift -= 8) out += static_cast<char>(value >> shift);
}

std::string PngOf(std::string_view header, std::string_view compressed) {
  std::string file(kPngStart);
  file.reserve(compressed.size() + 64);
  for (const auto& [type, content] : {std::pair("IHDR", header), {"IDAT", compressed}}) {
    AppendBigEndian(file, content.size());
    const std::size_t start = file.size();
    file.append(type).append(content);
    AppendBigEndian(file, libdeflate_crc32(0, &file[start], file.size() - start));
  }
  return file += kPngEnd;
}

template <typename State>
auto Owned(State* state, void (*free)(State*)) {
  if (state == nullptr) throw std::bad_alloc();
  return std::unique_ptr<State, void (*)(State*)>(state, free);
}

}  // namespace

std::optional<PlainPng> PlainPng::Of(std::string_view file) {
  if (!file.starts_with(kPngStart)) return std::nullopt;
  PlainPng png;
  bool is_past_data = false;
  for (file.remove_prefix(kPngStart.size()); !file.starts_with(kPngEnd);) {
    const std::uint64_t length = IntegerAt(file, 0, 4, ByteOrder::kBig);
    if (!Holds(file, 4, length + 8)) return std::nullopt;
    const std::string_view chunk = file.substr(4, length + 8);
    const std::string_view type = chunk.substr(0, 4);
    file.remove_prefix(length + 12);
    if (png.header_.empty()) {
      if (type != "IHDR" || length != kPngHeaderBytes) return std::nullopt;
      png.header_ = chunk;
    } else if (type == "IDAT" && !is_past_data) {
      png.data_.push_back(chunk);
    } else if (type[0] < 'a' || type[0] > 'z' || type == "tRNS" || type == "eXIf") {
      return std::nullopt;
    } else {
      is_past_data = !png.data_.empty();
    }
  }
  if (png.data_.empty()) return std::nullopt;

  constexpr std::uint32_t kWidest = 1 << 15;  // Unfiltering takes memory for dozens of rows.
  constexpr std::array kChannels = {1, 0, 3, 0, 2, 0, 4};  // By colour type.
  const std::string_view header = ContentOf(png.header_);
  const std::uint32_t width = IntegerAt(header, 0, 4, ByteOrder::kBig);
  const std::uint32_t height = IntegerAt(header, 4, 4, ByteOrder::kBig);
  const std::size_t colour_type = Unsigned(header)[9];
  const bool fits = width > 0 && width <= kWidest && height > 0 && height <= kMaxSide &&
                    std::uint64_t{width} * height <= kMaxPixels;
  if (!fits || (header[8] != 8 && header[8] != 16) || colour_type >= kChannels.size() ||
      kChannels[colour_type] == 0 || !header.ends_with("\0\0\0"sv)) {
    return std::nullopt;
  }
  png.size_ = {static_cast<int>(width), static_cast<int>(height)};
  png.channels_ = kChannels[colour_type];
  png.is_wide_ = header[8] == 16;
  return png;
}

bool PlainPng::PassesChecksums() const {
  const auto passes = [](std::string_view chunk) {
    const std::size_t end = chunk.size() - 4;
    return libdeflate_crc32(0, chunk.data(), end) == IntegerAt(chunk, end, 4, ByteOrder::kBig);
  };
  return passes(header_) && std::ranges::all_of(data_, passes);
}

std::string PlainPng::Compressed() const {
  std::string compressed;
  for (const std::string_view chunk : data_) compressed += ContentOf(chunk);
  return compressed;
}

std::optional<Pixels> PlainPng::Samples(Size corner) const {
  const std::string joined = data_.size() > 1 ? Compressed() : "";
  const std::string_view compressed = data_.size() > 1 ? joined : ContentOf(data_[0]);
  const int pixel_bytes = channels_ * (is_wide_ ? 2 : 1);
  const std::size_t stride = 1 + (static_cast<std::size_t>(size_.width) * pixel_bytes);
  const std::size_t bytes = stride * size_.height;
  if (compressed.empty() || bytes > kBestDeflateRatio * compressed.size()) return std::nullopt;
  // Unlike libdeflate, TensorFlow holds a stream to the window that it declares.
  const std::size_t window = std::size_t{256} << (Unsigned(compressed)[0] >> 4);
  if (window < std::min<std::size_t>(bytes, 1 << 15)) return std::nullopt;

  thread_local const auto inflater =
      Owned(libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  thread_local std::vector<std::uint8_t> buffer;
  const Scratch filtered(buffer, bytes + UnfilterSlack(stride));
  std::size_t used = 0;
  const auto result = libdeflate_zlib_decompress_ex(
      inflater.get(), compressed.data(), compressed.size(), filtered.data(), bytes, &used, nullptr);
  if (result != LIBDEFLATE_SUCCESS || used != compressed.size()) return std::nullopt;
  return Unfilter({filtered.data(), stride}, corner, pixel_bytes);
}

std::string PlainPng::Bare() const { return PngOf(ContentOf(header_), Compressed()); }

std::string EncodePng(const Pixels& pixels) {
  const std::vector<std::uint8_t> filtered = FilterByPaeth(pixels);
  thread_local const auto deflater =
      Owned(libdeflate_alloc_compressor(1), libdeflate_free_compressor);
  std::string compressed(libdeflate_zlib_compress_bound(deflater.get(), filtered.size()), '\0');
  compressed.resize(libdeflate_zlib_compress(deflater.get(), filtered.data(), filtered.size(),
                                             compressed.data(), compressed.size()));
  std::string header;
  AppendBigEndian(header, pixels.size.width);
  AppendBigEndian(header, pixels.size.height);
  return PngOf(header += pixels.channels == 1 ? "\x08\0\0\0\0"sv : "\x08\x02\0\0\0"sv, compressed);
}

}  // namespace shardline::image
