#include "shardline/dataset/format/image_record.h"
#include "shardline/testing/fuzz.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace shardline;
  return FuzzParser(data, size, [](std::string_view bytes) {
    const dataset::Manifest manifest{.classes = {"a", "b", "c"}, .multi_label = true};
    const dataset::ImageRecord record = dataset::ParseRecord(bytes, manifest);
    FuzzCheck(dataset::ParseRecord(dataset::EncodeRecord(record), manifest) == record);
  });
}
