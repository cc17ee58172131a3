// Any bytes are either a BadImage or become something that the loader can crop, and whose
// pixels do not depend on its metadata.

#include <array>
#include <cstdint>
#include <cstdlib>
#include <string>

#include "shardline/image/codecs/decoder.h"
#include "shardline/image/crop.h"
#include "shardline/image/prepare/metadata.h"
#include "shardline/image/prepare/prepare.h"
#include "shardline/image/test_decode.h"

namespace shardline::image {
namespace {

void CropCorner(std::string_view encoded, Size size, std::string_view index = {}) {
  constexpr Size kTarget{7, 5};
  std::array<std::uint8_t, 3 * kTarget.width * kTarget.height> rgb{};
  const int x = size.width / 3;
  const int y = size.height / 2;
  DecodeCrop({encoded, size, {x, y, size.width - x, size.height - y}, true, kTarget, index}, rgb);
}

void Exercise(const std::string& file) {
  std::string unchecked = file;  // As `inspect --extract` may find it.
  StripMetadata(unchecked, file);

  Prepared prepared;
  try {
    const Size size = Sniff(file).read_header(file).size;
    if (Area(size) > 1 << 18) return;  // Larger pictures are slower, and reach no other code.
    try {
      CropCorner(file, size);
    } catch (const BadImage&) {  // NOLINT(bugprone-empty-catch): the loader may refuse it too.
    }
    MemoryBudget budget(1 << 30);
    PrepareOptions options{.resize = file.size() % 2 == 0 ? 0 : 9};
    if (file.size() % 3 == 0) options.rendering = {SampleRange{-5, 300}, {3, 1, 2}, {1, 2, 3}};
    prepared = Prepare(file, options, budget);
  } catch (const BadImage&) {
    return;
  }
  const Pixels before = Decode(prepared.encoded);
  const std::string_view stripped = StripMetadata(prepared.encoded, prepared.jpeg_index);
  if (Decode(stripped).data != before.data) std::abort();
  CropCorner(stripped, prepared.size, prepared.jpeg_index);
}

}  // namespace
}  // namespace shardline::image

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  shardline::image::Exercise({reinterpret_cast<const char*>(data), size});
  return 0;
}
