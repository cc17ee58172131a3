#include "shardline/dataset/reading/index.h"

#include <fmt/format.h>

#include <iterator>

#include "shardline/base/hash.h"
#include "shardline/base/text/text.h"
#include "shardline/record/framing.h"

namespace shardline::dataset {

void AppendIndexLine(std::string& index, std::uint64_t offset, std::uint64_t size) {
  fmt::format_to(std::back_inserter(index), "{} {}\n", offset, size);
}

Offsets ParseIndex(std::string_view text, const Dataset& dataset, const ShardInfo& shard) {
  Offsets offsets = {0};
  const auto damage = [&](std::size_t position, std::string_view cause) {
    return dataset.Damage(shard.id.IndexFile(), position, cause);
  };
  for (std::size_t start = 0; start < text.size();) {
    const std::size_t end = text.find('\n', start);
    const std::size_t space = text.find(' ', start);
    if (end == std::string_view::npos || space > end) {
      throw damage(start, "the line is not 'offset size'");
    }
    const auto offset = ParseUnsigned(text.substr(start, space - start));
    const std::uint64_t size = ParseUnsigned(text.substr(space + 1, end - space - 1)).value_or(0);
    if (offset != offsets.back() || size < record::kFramingBytes ||
        size > record::kMaxPayloadBytes + record::kFramingBytes) {
      throw damage(start, "the line does not follow from the one before");
    }
    offsets.push_back(*offset + size);
    start = end + 1;
  }
  if (offsets.size() - 1 != shard.records || offsets.back() != shard.size) {
    throw damage(text.size(),
                 fmt::format("the index has {} records in {} bytes, and the manifest {} in {}",
                             offsets.size() - 1, offsets.back(), shard.records, shard.size));
  }
  if (Crc32c(text) != shard.index_crc32c) throw damage(0, "the index fails its checksum");
  return offsets;
}

}  // namespace shardline::dataset
