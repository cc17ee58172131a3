#pragma once

#include <cstdint>
#include <cstdlib>
#include <string_view>

#include "shardline/base/error.h"

namespace shardline {

inline void FuzzCheck(bool holds) {
  if (!holds) std::abort();
}

// A parser may refuse its input as kData. Any other failure is a finding.
template <typename Parse>
int FuzzParser(const std::uint8_t* data, std::size_t size, Parse parse) {
  try {
    parse(std::string_view(reinterpret_cast<const char*>(data), size));
  } catch (const Error& error) {
    FuzzCheck(error.kind() == ErrorKind::kData);
  }
  return 0;
}

}  // namespace shardline
