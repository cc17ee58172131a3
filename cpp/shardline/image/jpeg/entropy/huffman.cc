#include "shardline/image/jpeg/entropy/huffman.h"

#include <algorithm>

#include "shardline/image/jpeg/scan.h"

namespace shardline::image::jpeg {
namespace {

// std::fill_n stores one at a time, and every picture needs its own tables.
Symbol* FillSymbols(Symbol* first, std::size_t count, Symbol symbol) {
  const std::array four{symbol, symbol, symbol, symbol};
  for (; count >= four.size(); count -= four.size()) first = std::ranges::copy(four, first).out;
  return std::fill_n(first, count, symbol);
}

}  // namespace

// A meaning is a run of zeros and the size of the magnitude, in four bits each. A magnitude that
// starts with a zero bit stands for a negative value.
Symbol HuffmanTable::Describe(unsigned code, int length, bool is_positive) const {
  const std::uint8_t meaning = meanings_[code + code_to_meaning_[length]];
  const int zeros = meaning >> 4;
  const int size = meaning & 15;
  const bool ends_block = kind_ != Kind::kDc && size == 0 && zeros != 15;
  const unsigned below_zero = is_positive ? 0 : (1U << size) - 1;
  return {static_cast<std::uint8_t>(length + size),
          static_cast<std::uint8_t>(ends_block ? kBlockArea : zeros + 1),
          static_cast<std::uint16_t>(-(code << size) - below_zero)};
}

bool HuffmanTable::Build(const JHUFF_TBL& codes, Kind kind) {
  kind_ = kind;
  meanings_ = codes.huffval;
  unsigned count = 0;
  end_code_[0] = 0;
  for (int length = 1; length <= kLongestCode; ++length) {
    code_to_meaning_[length] = count - FirstCode(length);
    end_code_[length] = FirstCode(length) + codes.bits[length];
    count += codes.bits[length];
    const bool has_code_of_all_ones = end_code_[length] >= 1U << length;
    if (has_code_of_all_ones || count > sizeof codes.huffval) return false;
  }
  const auto is_run = [](std::uint8_t meaning) { return meaning > 15; };
  if (kind == Kind::kDc && std::any_of(meanings_, meanings_ + count, is_run)) return false;

  if (kind == Kind::kSkippedAc) {
    FillSkipping(lookup_.data(), {});
  } else {
    FillSingly();
  }
  return true;
}

void HuffmanTable::FillSingly() {
  Symbol* next = lookup_.data();
  for (int length = 1; length < kLookupBits; ++length) {
    // The bit after the code gives the sign.
    const std::size_t count = std::size_t{1} << (kLookupBits - length - 1);
    for (unsigned code = FirstCode(length); code < end_code_[length]; ++code) {
      next = FillSymbols(next, count, Describe(code, length, false));
      next = FillSymbols(next, count, Describe(code, length, true));
    }
  }
  FillSymbols(next, lookup_.data() + lookup_.size() - next, {});
}

// Fills the entries for all that may follow the symbols summed up in `before`.
void HuffmanTable::FillSkipping(Symbol* entries, Symbol before) const {
  const int unseen = kLookupBits - before.bits;
  Symbol* next = entries;
  for (int length = 1; length <= unseen; ++length) {
    const std::size_t count = std::size_t{1} << (unseen - length);
    for (unsigned code = FirstCode(length); code < end_code_[length]; ++code) {
      Symbol sum = Describe(code, length, true);
      sum.bits += before.bits;
      sum.advance += before.advance;
      if (sum.bits >= kLookupBits || sum.advance > kMostSkipped) {
        next = FillSymbols(next, count, sum);
        continue;
      }
      // What follows is the same for every magnitude.
      FillSkipping(next, sum);
      for (std::size_t done = std::size_t{1} << (kLookupBits - sum.bits); done < count; done *= 2) {
        std::copy_n(next, done, next + done);
      }
      next += count;
    }
  }
  FillSymbols(next, entries + (std::size_t{1} << unseen) - next, before);
}

Symbol HuffmanTable::Search(std::uint64_t window) const {
  for (int length = kLookupBits; length <= kLongestCode; ++length) {
    const auto code = static_cast<unsigned>(window >> (64 - length));
    if (code >= end_code_[length]) continue;
    const bool is_positive = (window >> (63 - length) & 1) != 0;
    return Describe(code, length, is_positive);
  }
  return {};
}

}  // namespace shardline::image::jpeg
