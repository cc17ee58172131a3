#pragma once

// What a picture looks like, in 80 bytes.

#include <array>
#include <cstdint>

namespace shardline::audit {

// The whole picture, squeezed into a square of RGB.
inline constexpr int kGlimpseSide = 32;
using Glimpse = std::array<std::uint8_t, std::size_t{kGlimpseSide} * kGlimpseSide * 3>;

using Levels = std::array<float, std::size_t{kGlimpseSide} * kGlimpseSide>;  // Of brightness.

// A bit for each of the lowest 16 by 16 frequencies, an 8 by 8 quarter to a word and the lowest
// quarter first. Within a word, a byte is a row.
using Signs = std::array<std::uint64_t, 4>;

struct Spectrum {
  Signs signs{};
  Signs clear{};  // Those that are too strong to be noise.
};

Spectrum SpectrumOf(const Levels& levels);

// Gathers a random 32 of the lowest, steadiest signs, a byte at a time.
class SignPicker {
 public:
  static constexpr int kBits = 32;

  explicit SignPicker(int seed);

  std::uint32_t Key(std::uint64_t lowest) const {
    std::uint32_t key = 0;
    for (std::size_t i = 0; i < tables_.size(); ++i) key |= tables_[i][lowest >> 8 * i & 255];
    return key;
  }

 private:
  std::array<std::array<std::uint32_t, 256>, 8> tables_{};
};

struct Signature {
  Signs signs{};
  // The mean RGB of 4 by 4 cells. Signs alone would confuse simple pictures.
  std::array<std::array<std::array<std::uint8_t, 3>, 4>, 4> colours{};
};

// In 256ths of a level.
inline int Brightness(const std::uint8_t* rgb) { return 77 * rgb[0] + 150 * rgb[1] + 29 * rgb[2]; }

Signature SignatureOf(const Glimpse& glimpse);

// Mirroring a picture negates its odd horizontal frequencies.
inline constexpr std::uint64_t kMirroredSigns = 0xaaaa'aaaa'aaaa'aaaa;

// Whether `b`, mirrored or not as asked, is a copy of `a`.
bool LookAlike(const Signature& a, const Signature& b, bool mirrored);

// One colour all over. The signs of such a picture mean nothing.
bool IsBlank(const Glimpse& glimpse);

}  // namespace shardline::audit
