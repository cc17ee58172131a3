#include "shardline/image/codecs/plain_png.h"

#include <isa-l/igzip_lib.h>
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

std::string PngOf(std::string_view header, const std::vector<std::string_view>& compressed) {
  std::string file(kPngStart);
  const auto append = [&](std::string_view type, const std::vector<std::string_view>& parts) {
    std::size_t length = 0;
    for (const std::string_view part : parts) length += part.size();
    file.reserve(length + 64);
    AppendBigEndian(file, length);
    file += type;
    for (const std::string_view part : parts) file += part;
    AppendBigEndian(file, libdeflate_crc32(0, &file[file.size() - length - 4], length + 4));
  };
  append("IHDR", {header});
  append("IDAT", compressed);
  return std::move(file += kPngEnd);
}

// zlib refuses these, and libdeflate does not. An encoder that has such a fault shows it at once.
bool BeginsAsZlibWants(std::string_view stream, std::size_t inflated_bytes) {
  const std::uint32_t window_bits = 8 + (IntegerAt(stream, 0, 1, ByteOrder::kLittle) >> 4);
  const std::uint32_t block = IntegerAt(stream, 2, 2, ByteOrder::kLittle);
  const bool has_own_codes = (block >> 1 & 3) == 2;
  const bool has_too_many = (block >> 3 & 31) > 29 || (block >> 8 & 31) > 29;
  return (window_bits >= 15 || inflated_bytes <= 1U << window_bits) &&
         !(has_own_codes && has_too_many);
}

std::vector<std::uint8_t>& FilteredRows() {
  thread_local std::vector<std::uint8_t> buffer;
  return buffer;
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
  const std::size_t compressed = png.data_.back().end() - png.data_.front().begin();
  if (Area(png.size_) * png.pixel_bytes() > kBestDeflateRatio * compressed) return std::nullopt;
  return png;
}

bool PlainPng::ReadAndCheck(std::uint8_t* out) const {
  const auto passes = [](std::string_view chunk) {
    const std::size_t end = chunk.size() - 4;
    return libdeflate_crc32(0, chunk.data(), end) == IntegerAt(chunk, end, 4, ByteOrder::kBig);
  };
  std::string stream;
  stream.reserve(data_.back().end() - data_.front().begin());
  for (const std::string_view chunk : data_) stream += ContentOf(chunk);
  const std::size_t bytes = stride() * size_.height;
  if (!passes(header_) || !std::ranges::all_of(data_, passes) || !BeginsAsZlibWants(stream, bytes))
    return false;

  // ISA-L would take an incomplete Huffman code.
  thread_local const std::unique_ptr<libdeflate_decompressor, void (*)(libdeflate_decompressor*)>
      inflater(libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  if (!inflater) throw std::bad_alloc();
  const Scratch filtered(FilteredRows(), bytes + UnfilterSlack(stride()));
  std::size_t used = 0;
  const auto result = libdeflate_zlib_decompress_ex(inflater.get(), stream.data(), stream.size(),
                                                    filtered.data(), bytes, &used, nullptr);
  return result == LIBDEFLATE_SUCCESS && used == stream.size() &&
         Unfilter({filtered.data(), stride()}, size_, pixel_bytes(), out);
}

bool PlainPng::ReadCorner(Size corner, std::uint8_t* out) const {
  const std::size_t bytes = stride() * corner.height;
  const Scratch filtered(FilteredRows(), bytes + UnfilterSlack(stride()));
  thread_local const auto state = std::make_unique<inflate_state>();
  isal_inflate_init(state.get());
  state->crc_flag = ISAL_ZLIB;
  state->next_out = filtered.data();
  state->avail_out = bytes;
  for (const std::string_view chunk : data_) {
    state->next_in = const_cast<std::uint8_t*>(Unsigned(ContentOf(chunk)));
    state->avail_in = ContentOf(chunk).size();
    if (isal_inflate(state.get()) != ISAL_DECOMP_OK) return false;
    if (state->avail_out == 0)
      return Unfilter({filtered.data(), stride()}, corner, pixel_bytes(), out);
  }
  return false;
}

std::string PlainPng::Bare() const {
  std::vector<std::string_view> parts(data_.size());
  std::ranges::transform(data_, parts.begin(), ContentOf);
  return PngOf(ContentOf(header_), parts);
}

std::string EncodePng(const Pixels& pixels) {
  const std::vector<std::uint8_t> filtered = FilterByPaeth(pixels);
  // ISA-L would be quicker, but gives other bytes on other CPUs.
  thread_local const std::unique_ptr<libdeflate_compressor, void (*)(libdeflate_compressor*)>
      deflater(libdeflate_alloc_compressor(1), libdeflate_free_compressor);
  if (!deflater) throw std::bad_alloc();
  std::string compressed(libdeflate_zlib_compress_bound(deflater.get(), filtered.size()), '\0');
  compressed.resize(libdeflate_zlib_compress(deflater.get(), filtered.data(), filtered.size(),
                                             compressed.data(), compressed.size()));
  std::string header;
  AppendBigEndian(header, pixels.size.width);
  AppendBigEndian(header, pixels.size.height);
  return PngOf(header += pixels.channels == 1 ? "\x08\0\0\0\0"sv : "\x08\x02\0\0\0"sv,
               {compressed});
}

}  // namespace shardline::image
