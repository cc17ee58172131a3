#include <algorithm>

#include "shardline/base/hash.h"
#include "shardline/dataset/reading/index.h"
#include "shardline/testing/fuzz.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace shardline;
  return FuzzParser(data, size, [](std::string_view text) {
    const dataset::ShardInfo shard{
        .records = static_cast<std::uint64_t>(std::ranges::count(text, '\n')),
        .size = 100,
        .index_crc32c = Crc32c(text)};
    const dataset::Offsets offsets = dataset::ParseIndex(text, {}, shard);
    FuzzCheck(offsets.size() == shard.records + 1 && std::ranges::is_sorted(offsets));
  });
}
