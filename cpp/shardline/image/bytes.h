#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace shardline::image {

enum class ByteOrder : std::uint8_t { kLittle, kBig };

inline const std::uint8_t* Unsigned(std::string_view bytes) {
  return reinterpret_cast<const std::uint8_t*>(bytes.data());
}

// Whether `bytes` holds `length` bytes from `offset` on.
inline bool Holds(std::string_view bytes, std::uint64_t offset, std::uint64_t length) {
  return offset <= bytes.size() && length <= bytes.size() - offset;
}

inline bool HasAt(std::string_view bytes, std::size_t offset, std::string_view text) {
  return offset <= bytes.size() && bytes.substr(offset).starts_with(text);
}

// The integer of `length` bytes, at most 4, at `offset`. Zero if it lies past the end.
inline std::uint32_t IntegerAt(std::string_view bytes, std::uint64_t offset, std::size_t length,
                               ByteOrder order) {
  if (!Holds(bytes, offset, length)) return 0;
  std::uint32_t value = 0;
  for (std::size_t i = 0; i < length; ++i) {
    value = value << 8 | Unsigned(bytes)[offset + (order == ByteOrder::kBig ? i : length - 1 - i)];
  }
  return value;
}

}  // namespace shardline::image
