#pragma once

#include <cstdint>
#include <string_view>

namespace shardline {

// XXH3. Its values decide where records go, so they are part of the dataset format.
std::uint64_t Hash(std::string_view bytes, std::uint64_t seed = 0);

// CRC32C of `bytes`, continuing from the checksum of what came before them.
std::uint32_t Crc32c(std::string_view bytes, std::uint32_t previous = 0);

// Maps a hash to [0, count), keeping the order of hashes.
inline std::uint64_t ScaleHash(std::uint64_t hash, std::uint64_t count) {
  return static_cast<std::uint64_t>((static_cast<__uint128_t>(hash) * count) >> 64);
}

}  // namespace shardline
