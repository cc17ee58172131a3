#include <cstdint>
#include <cstdlib>

#include "shardline/image/codecs/orientation.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const int orientation =
      shardline::image::ExifOrientation({reinterpret_cast<const char*>(data), size});
  if (orientation < 1 || orientation > 8) std::abort();
  return 0;
}
