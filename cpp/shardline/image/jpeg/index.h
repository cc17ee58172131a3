#pragma once

// The JPEG index: where each span starts. docs/data/jpeg-index.md gives the format.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "shardline/image/jpeg/entropy/parse.h"

namespace shardline::image::jpeg {

inline constexpr int kSpanLengthBits = 15;  // An entry gives its span's length in so many bits.

// Empty if some span is past what an entry can hold.
std::string WriteIndex(const Scan& scan, const ParsedScan& parsed);

// Parses a JPEG and indexes it. An index means that the JPEG is flawless. An empty result means
// only that libjpeg must judge.
std::string IndexOf(const JpegReader& header);

// The length of the scan's data, which the end marker follows. Zero for an empty index.
std::size_t ScanBytes(std::string_view index);

class Index {
 public:
  // None if `bytes` is of another version or was not made for `scan`. Both must outlive it.
  static std::optional<Index> Open(std::string_view bytes, const Scan& scan);

  // In bits of the scan's data, and within it. The number after the last span gives the end.
  std::uint32_t Start(int span) const { return starts_[span]; }
  Predictors PredictorsAt(int span) const;

 private:
  std::string_view entries_;
  std::vector<std::uint32_t> starts_;
};

}  // namespace shardline::image::jpeg
