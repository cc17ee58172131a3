// Our own, because stb_image reads no run-length coding and takes a short file for a whole one.

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <utility>

#include "shardline/image/bytes.h"
#include "shardline/image/codecs/decoder.h"

namespace shardline::image {
namespace {

// One channel of a packed pixel.
struct BitField {
  std::uint32_t mask = 0;

  std::uint8_t Of(std::uint32_t pixel) const {
    if (mask == 0) return 0;
    const int shift = std::countr_zero(mask);
    const std::uint64_t most = mask >> shift;
    const std::uint64_t value = (pixel & mask) >> shift;
    return most == 255 ? value : (value * 255 + most / 2) / most;
  }
};

class BmpReader {
 public:
  explicit BmpReader(std::string_view file) : file_(file), info_bytes_(Field(14, 4)) {
    if (!Holds(file, kInfoAt, std::max(info_bytes_, kCoreBytes))) throw Truncated("BMP");
    if (info_bytes_ < kCoreBytes) throw Corrupt("BMP", "its header is too short");
    const bool core = info_bytes_ == kCoreBytes;
    const std::int64_t height =
        core ? Field(20, 2) : std::int64_t{std::bit_cast<int>(Field(22, 4))};
    size_ = CheckedSize(core ? Field(18, 2) : Field(18, 4), std::abs(height));
    top_down_ = height < 0;
    bits_ = Field(core ? 24 : 28, 2);
    compression_ = InfoField(30);
    CheckEncoding();

    const std::uint32_t data_at = Field(10, 4);
    if (data_at < kInfoAt + info_bytes_) throw Corrupt("BMP", "its pixels overlap its header");
    const std::uint64_t last_row = (std::uint64_t{bits_} * size_.width + 7) / 8;
    const std::uint64_t least = IsRunLength() ? 2 : Stride() * (size_.height - 1) + last_row;
    if (!Holds(file, data_at, least)) throw Truncated("BMP");
    data_ = file.substr(data_at);
    bits_ <= 8 ? ReadPalette(core ? 3 : 4, data_at) : ReadMasks();
  }

  Header header() const { return {size_, Area(size_) * 3}; }

  Decoded Decode(const Rendering& rendering) const {
    Pixels pixels = BlankPixels(size_, 3);
    if (IsRunLength()) {
      DecodeRuns(pixels);
    } else if (bits_ <= 8) {
      DecodeIndexed(pixels);
    } else {
      DecodePacked(pixels, rendering.background);
    }
    return {std::move(pixels)};
  }

 private:
  static constexpr std::uint32_t kInfoAt = 14;
  static constexpr std::uint32_t kCoreBytes = 12;  // The header of OS/2 1.x.
  enum Compression : std::uint8_t { kNone, kRle8, kRle4, kMasks, kAlphaMasks = 6 };

  std::uint32_t Field(std::size_t offset, std::size_t length) const {
    return IntegerAt(file_, offset, length, ByteOrder::kLittle);
  }
  // Zero if this version of the header ends before it.
  std::uint32_t InfoField(std::size_t offset) const {
    return offset + 4 <= kInfoAt + info_bytes_ ? Field(offset, 4) : 0;
  }
  bool IsRunLength() const { return compression_ == kRle8 || compression_ == kRle4; }
  bool HasMasks() const { return compression_ == kMasks || compression_ == kAlphaMasks; }
  std::uint64_t Stride() const { return (std::uint64_t{bits_} * size_.width + 31) / 32 * 4; }

  void CheckEncoding() const {
    const bool whole_words = bits_ == 16 || bits_ == 32;
    const bool plain = whole_words || bits_ == 24 || (bits_ <= 8 && std::has_single_bit(bits_));
    if ((compression_ == kNone && plain) || (compression_ == kRle8 && bits_ == 8) ||
        (compression_ == kRle4 && bits_ == 4) || (HasMasks() && whole_words)) {
      return;
    }
    throw Unsupported(fmt::format("a BMP of {} bits with compression {}", bits_, compression_));
  }

  void ReadPalette(std::size_t entry_bytes, std::size_t end) {
    std::size_t at = kInfoAt + info_bytes_;
    for (std::size_t i = 0; i < palette_.size() && at + entry_bytes <= end;
         ++i, at += entry_bytes) {
      std::reverse_copy(Unsigned(file_) + at, Unsigned(file_) + at + 3, palette_[i].begin());
    }
  }

  void ReadMasks() {
    if (HasMasks()) {
      colours_ = {{{Field(54, 4)}, {Field(58, 4)}, {Field(62, 4)}}};
      alpha_ = {compression_ == kAlphaMasks ? Field(66, 4) : InfoField(66)};
    } else if (bits_ == 16) {
      colours_ = {{{0x7c00}, {0x3e0}, {0x1f}}};
    } else {
      colours_ = {{{0xff0000}, {0xff00}, {0xff}}};
      alpha_ = {bits_ == 32 ? InfoField(66) & 0xff000000 : 0};
    }
  }

  // `row` counts in the file's order.
  std::uint8_t* PixelAt(Pixels& pixels, int row, int x) const {
    const std::size_t y = top_down_ ? row : size_.height - 1 - row;
    return &pixels.data[(y * size_.width + x) * 3];
  }

  // The palette index that is `position`th in a string of packed ones.
  unsigned IndexAt(const std::uint8_t* packed, std::size_t position) const {
    const std::size_t bit = position * bits_;
    return packed[bit / 8] >> (8 - bits_ - bit % 8) & ((1U << bits_) - 1);
  }

  // Runs may reach past the edge, into a row's padding.
  void Paint(Pixels& pixels, int row, std::int64_t x, unsigned index) const {
    if (x < size_.width) std::ranges::copy(palette_[index], PixelAt(pixels, row, x));
  }

  void DecodeIndexed(Pixels& pixels) const {
    for (int row = 0; row < size_.height; ++row) {
      const std::uint8_t* const packed = Unsigned(data_) + row * Stride();
      for (int x = 0; x < size_.width; ++x) Paint(pixels, row, x, IndexAt(packed, x));
    }
  }

  std::uint32_t PackedAt(int row, int x) const {
    return IntegerAt(data_, row * Stride() + x * (bits_ / 8), bits_ / 8, ByteOrder::kLittle);
  }

  // Many programs declare alpha and leave it all zero, meaning opaque.
  bool UsesAlpha() const {
    for (int row = 0; alpha_.mask != 0 && row < size_.height; ++row) {
      for (int x = 0; x < size_.width; ++x) {
        if ((PackedAt(row, x) & alpha_.mask) != 0) return true;
      }
    }
    return false;
  }

  void DecodePacked(Pixels& pixels, Colour background) const {
    const bool uses_alpha = UsesAlpha();
    for (int row = 0; row < size_.height; ++row) {
      std::uint8_t* out = PixelAt(pixels, row, 0);
      for (int x = 0; x < size_.width; ++x) {
        const std::uint32_t pixel = PackedAt(row, x);
        for (int c = 0; c < 3; ++c) {
          *out++ = Over(background[c], colours_[c].Of(pixel), uses_alpha ? alpha_.Of(pixel) : 255);
        }
      }
    }
  }

  void DecodeRuns(Pixels& pixels) const {
    enum Escape : std::uint8_t { kEndOfRow, kEndOfPicture, kJump };
    Fill(pixels, palette_[0]);  // For the pixels that the runs pass over.
    std::string_view unread = data_;
    const auto take = [&](std::size_t bytes) {
      if (bytes > unread.size()) throw Truncated("BMP");
      return Unsigned(std::exchange(unread, unread.substr(bytes)));
    };
    std::int64_t x = 0;
    for (int row = 0; row < size_.height;) {
      const std::uint8_t* const pair = take(2);
      if (pair[0] > 0) {
        for (int i = 0; i < pair[0]; ++i)
          Paint(pixels, row, x++, IndexAt(pair + 1, i % (8 / bits_)));
      } else if (pair[1] == kEndOfRow) {
        x = 0;
        ++row;
      } else if (pair[1] == kEndOfPicture) {
        return;
      } else if (pair[1] == kJump) {
        const std::uint8_t* const jump = take(2);
        x += jump[0];
        row += jump[1];
      } else {
        const std::uint8_t* const literal = take((pair[1] * bits_ + 15) / 16 * 2);
        for (int i = 0; i < pair[1]; ++i) Paint(pixels, row, x++, IndexAt(literal, i));
      }
    }
  }

  std::string_view file_;
  std::uint32_t info_bytes_;
  std::string_view data_;
  Size size_;
  bool top_down_ = false;
  std::uint32_t bits_ = 0;
  std::uint32_t compression_ = kNone;
  Palette palette_{};
  std::array<BitField, 3> colours_;
  BitField alpha_;
};

}  // namespace

const Codec kBmpCodec = CodecOf<BmpReader>("bmp", nullptr);

}  // namespace shardline::image
