#pragma once

// In a scan, a zero follows each 0xFF of data, to tell it from a marker. With those zeros taken
// out, any bit can be reached with one load.

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

namespace shardline::image::jpeg {

inline constexpr std::size_t kMarkerBytes = 2;

struct Unstuffed {
  std::size_t read = 0;
  std::size_t written = 0;
};

// Copies `in` up to its first marker, into as many bytes at `out`. For each zero left out,
// `dropped` gains the place of the byte after it, counted from `origin`.
Unstuffed Unstuff(std::string_view in, std::uint8_t* out,
                  std::vector<std::uint32_t>* dropped = nullptr, std::size_t origin = 0);

}  // namespace shardline::image::jpeg
