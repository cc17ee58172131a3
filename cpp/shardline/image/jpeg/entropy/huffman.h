#pragma once

#include <array>
#include <cstdint>

#include "shardline/image/codecs/jpeg/jpeg_reader.h"

namespace shardline::image::jpeg {

// All that a Huffman code and the magnitude after it mean, in a form that needs no branch.
// DC differences, AC coefficients, runs of zeros and ends of blocks are all read alike.
struct Symbol {
  std::uint8_t bits = 0;     // Code and magnitude together. Zero: there is no such symbol.
  std::uint8_t advance = 0;  // Coefficients covered; the value is the last one's.
  std::uint16_t bias = 0;    // Added to those bits, this gives the value.

  // `window` holds the stream from this symbol on, its first bit topmost.
  std::int16_t Value(std::uint64_t window) const {
    return static_cast<std::int16_t>((window >> (-bits & 63)) + bias);
  }
};

class HuffmanTable {
 public:
  // Where the values are not wanted, kSkippedAc takes as many symbols at once as Lookup can see.
  enum class Kind : std::uint8_t { kDc, kAc, kSkippedAc };
  // All but the last of those cover no more coefficients than this. A block that has more left
  // cannot end among them.
  static constexpr int kMostSkipped = 16;
  static constexpr int kLookupBits = 11;
  static constexpr int kLongestCode = 16;
  static constexpr int kLongestMagnitude = 15;
  static constexpr int kLongestSymbol = kLongestCode + kLongestMagnitude;

  // Returns false for codes that libjpeg refuses.
  bool Build(const JHUFF_TBL& codes, Kind kind);

  // Finds nearly every symbol. It has none for a long code.
  const Symbol& Lookup(std::uint64_t window) const { return lookup_[window >> (64 - kLookupBits)]; }
  // Finds the rest. It has none for bits that are no code.
  Symbol Search(std::uint64_t window) const;

 private:
  unsigned FirstCode(int length) const { return 2 * end_code_[length - 1]; }
  Symbol Describe(unsigned code, int length, bool is_positive) const;
  void FillSingly();
  void FillSkipping(Symbol* entries, Symbol before) const;

  std::array<Symbol, 1 << kLookupBits> lookup_;
  // Codes of one length are consecutive numbers.
  std::array<unsigned, kLongestCode + 1> end_code_;
  std::array<unsigned, kLongestCode + 1> code_to_meaning_;
  const std::uint8_t* meanings_;
  Kind kind_;
};

}  // namespace shardline::image::jpeg
