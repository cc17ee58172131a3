#include "shardline/image/jpeg/entropy/lanes.h"

#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

namespace shardline::image::jpeg {

bool Lanes::UseCodesOf(const Scan& scan, const WantedCoefficients& wanted) {
  using Kind = HuffmanTable::Kind;
  // Components that share codes share a table, which spares the cache.
  std::vector<std::pair<const JHUFF_TBL*, Kind>> built;
  bool all_valid = true;
  const auto table_for = [&](const JHUFF_TBL* codes, Kind kind) {
    const std::size_t i = std::ranges::find(built, std::pair(codes, kind)) - built.begin();
    if (i == built.size()) {
      built.emplace_back(codes, kind);
      all_valid &= tables[i].Build(*codes, kind);
    }
    return &tables[i];
  };

  std::array<std::array<const HuffmanTable*, kBlockArea>, kMaxComponents> in_block{};
  for (std::size_t c = 0; c < scan.components.size(); ++c) {
    const Component& component = scan.components[c];
    in_block[c].fill(table_for(component.ac_codes, Kind::kAc));
    in_block[c][0] = table_for(component.dc_codes, Kind::kDc);
    constexpr int kSkipEnd = kBlockArea - HuffmanTable::kMostSkipped;
    if (wanted[c] >= kSkipEnd) continue;
    std::fill(&in_block[c][wanted[c]], &in_block[c][kSkipEnd],
              table_for(component.ac_codes, Kind::kSkippedAc));
  }
  for (std::size_t block = 0; block <= scan.span_mcus * scan.mcu.size(); ++block) {
    const int c = scan.mcu[block % scan.mcu.size()].component;
    std::ranges::copy(in_block[c], &table_at[block * kBlockArea]);
  }
  return all_valid;
}

Symbol Lanes::Rare(const std::uint8_t* bytes, std::uint32_t bit, std::uint32_t slot,
                   Lane& lane) const {
  const std::uint64_t window = WindowAt(bytes, bit);
  const Symbol symbol = table_at[slot]->Search(window);
  if (symbol.bits != 0) return symbol;
  if (slot < lane.end_slot) lane.broken = true;
  return {.bits = 1, .advance = kBlockArea, .bias = static_cast<std::uint16_t>(-(window >> 63))};
}

Unstuffed Unstuff(std::string_view in, std::uint8_t* out, std::vector<std::uint32_t>* dropped,
                  std::size_t origin) {
  Unstuffed done;
  while (done.read < in.size()) {
    const std::size_t found = std::min(in.find('\xff', done.read), in.size());
    std::memcpy(out + done.written, in.data() + done.read, found - done.read);
    done = {found, done.written + found - done.read};
    if (found + 1 >= in.size() || in[found + 1] != 0) break;
    out[done.written++] = 0xff;
    done.read += 2;
    if (dropped != nullptr) dropped->push_back(origin + done.written);
  }
  return done;
}

}  // namespace shardline::image::jpeg
