#include "shardline/dataset/format/manifest.h"

#include "shardline/dataset/describe.h"
#include "shardline/dataset/format/tfds.h"
#include "shardline/testing/fuzz.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace shardline;
  return FuzzParser(data, size, [](std::string_view text) {
    const dataset::Manifest manifest = dataset::ParseManifest(text, "manifest.json");
    dataset::DescribeAsText({"folder", manifest});
    dataset::TfdsFiles(manifest);
    FuzzCheck(dataset::ParseManifest(FormatManifest(manifest), "again").splits == manifest.splits);
  });
}
