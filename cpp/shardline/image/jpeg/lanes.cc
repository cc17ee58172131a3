#include "shardline/image/jpeg/lanes.h"

#include <algorithm>

namespace shardline::image::jpeg {

bool Lanes::UseCodesOf(const Scan& scan) {
  // Components that share codes share a table, which spares the cache.
  std::array<const JHUFF_TBL*, std::size_t{2} * kMaxComponents> built{};
  const auto table_for = [&](const JHUFF_TBL* codes, HuffmanTable::Kind kind) -> HuffmanTable* {
    std::size_t i = 0;
    while (built[i] != nullptr && built[i] != codes) ++i;
    if (built[i] == nullptr && !tables[i].Build(*codes, kind)) return nullptr;
    built[i] = codes;
    return &tables[i];
  };

  const std::size_t blocks = scan.span_mcus * scan.mcu.size() + 1;
  for (std::size_t block = 0; block < blocks; ++block) {
    const Component& component = scan.components[scan.mcu[block % scan.mcu.size()].component];
    const HuffmanTable* dc = table_for(component.dc_codes, HuffmanTable::Kind::kDc);
    const HuffmanTable* ac = table_for(component.ac_codes, HuffmanTable::Kind::kAc);
    if (dc == nullptr || ac == nullptr) return false;
    std::fill_n(&table_at[block * kBlockArea], kBlockArea, ac);
    table_at[block * kBlockArea] = dc;
  }
  return true;
}

Symbol Lanes::Rare(const std::uint8_t* bytes, std::uint32_t bit, std::uint32_t slot,
                   Lane& lane) const {
  const std::uint64_t window = WindowAt(bytes, bit);
  const Symbol symbol = table_at[slot]->Search(window);
  if (symbol.bits != 0) return symbol;
  if (slot < lane.end_slot) lane.broken = true;
  return {.bits = 1, .advance = kBlockArea, .bias = static_cast<std::uint16_t>(-(window >> 63))};
}

}  // namespace shardline::image::jpeg
