#include "shardline/image/jpeg/huffman.h"

#include <algorithm>

#include "shardline/image/jpeg/scan.h"

namespace shardline::image::jpeg {
namespace {

// `count` is a power of two.
void FillSymbols(Symbol* first, std::size_t count, Symbol symbol) {
  const std::array four{symbol, symbol, symbol, symbol};
  if (count < four.size()) {
    std::fill_n(first, count, symbol);
    return;
  }
  for (std::size_t i = 0; i < count; i += four.size()) std::ranges::copy(four, first + i);
}

}  // namespace

// A meaning is a run of zeros and the size of the magnitude, in four bits each. A magnitude that
// starts with a zero bit stands for a negative value.
Symbol HuffmanTable::Describe(unsigned code, int length, std::uint8_t meaning,
                              bool is_positive) const {
  const int zeros = meaning >> 4;
  const int size = meaning & 15;
  const bool ends_block = kind_ == Kind::kAc && size == 0 && zeros != 15;
  const unsigned below_zero = is_positive ? 0 : (1U << size) - 1;
  return {static_cast<std::uint8_t>(length + size),
          static_cast<std::uint8_t>(ends_block ? kBlockArea : zeros + 1),
          static_cast<std::uint16_t>(-(code << size) - below_zero)};
}

bool HuffmanTable::Build(const JHUFF_TBL& codes, Kind kind) {
  kind_ = kind;
  meanings_ = codes.huffval;
  unsigned code = 0;
  unsigned count = 0;
  Symbol* next = lookup_.data();
  for (int length = 1; length <= kLongestCode; ++length, code *= 2) {
    code_to_meaning_[length] = count - code;
    end_code_[length] = code + codes.bits[length];
    const bool has_code_of_all_ones = end_code_[length] >= 1U << length;
    if (has_code_of_all_ones || count + codes.bits[length] > sizeof codes.huffval) return false;

    for (; code < end_code_[length]; ++code) {
      const std::uint8_t meaning = meanings_[count++];
      if (kind == Kind::kDc && meaning > 15) return false;
      if (length >= kLookupBits) continue;
      // The bit after the code gives the sign.
      const std::size_t entries = std::size_t{1} << (kLookupBits - length - 1);
      for (const bool is_positive : {false, true}) {
        FillSymbols(next, entries, Describe(code, length, meaning, is_positive));
        next += entries;
      }
    }
  }
  std::fill(next, lookup_.data() + lookup_.size(), Symbol{});
  return true;
}

Symbol HuffmanTable::Search(std::uint64_t window) const {
  for (int length = kLookupBits; length <= kLongestCode; ++length) {
    const auto code = static_cast<unsigned>(window >> (64 - length));
    if (code >= end_code_[length]) continue;
    const bool is_positive = (window >> (63 - length) & 1) != 0;
    return Describe(code, length, meanings_[code + code_to_meaning_[length]], is_positive);
  }
  return {};
}

}  // namespace shardline::image::jpeg
