#include "shardline/base/hash.h"

#include <isa-l/crc.h>
#include <xxhash.h>

namespace shardline {

std::uint64_t Hash(std::string_view bytes, std::uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

std::uint32_t Crc32c(std::string_view bytes, std::uint32_t previous) {
  constexpr std::size_t kLongestCall = 1 << 30;  // ISA-L takes the length as an int.
  std::uint32_t state = ~previous;
  while (!bytes.empty()) {
    const std::string_view part = bytes.substr(0, kLongestCall);
    state = crc32_iscsi(reinterpret_cast<unsigned char*>(const_cast<char*>(part.data())),
                        static_cast<int>(part.size()), state);
    bytes.remove_prefix(part.size());
  }
  return ~state;
}

}  // namespace shardline
