#pragma once

// The JPEG index: where each span starts. docs/jpeg-index.md gives the format.

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "shardline/image/jpeg/scan.h"

namespace shardline::image::jpeg {

inline constexpr std::uint8_t kIndexVersion = 1;

// Each component's DC coefficient is coded as the change from its last one.
using Predictors = std::array<std::int16_t, kMaxComponents>;

struct Span {
  std::uint32_t bits = 0;  // To the start of the next, with stuffed zeros and markers.
  Predictors predictors{};
};

// Empty if some span is past what an entry can hold.
std::string WriteIndex(const std::vector<Span>& spans);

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
