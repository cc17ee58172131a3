#pragma once

// Numbers as TensorFlow's files hold them.

#include <bit>
#include <cstdint>
#include <string>
#include <string_view>

#include "shardline/base/hash.h"

namespace shardline::record {

static_assert(std::endian::native == std::endian::little);

inline std::uint32_t MaskedCrc(std::string_view bytes) {
  return std::rotr(Crc32c(bytes), 15) + 0xa282ead8;
}

template <typename Number>
void AppendNumber(std::string& out, Number value) {
  out.append(reinterpret_cast<const char*>(&value), sizeof value);
}

}  // namespace shardline::record
