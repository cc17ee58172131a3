#include "shardline/dataset/scan.h"

#include <map>
#include <utility>

#include "shardline/base/hash.h"
#include "shardline/base/text.h"
#include "shardline/dataset/index.h"
#include "shardline/record/framing.h"
#include "shardline/storage/objects.h"

namespace shardline::dataset {

void VisitFrame(std::string_view bytes, const Dataset& dataset, const ShardInfo& shard,
                std::uint64_t offset, const RecordVisitor& visit) {
  ImageRecord record;
  try {
    record = ParseRecord(record::Payload(bytes), dataset.manifest);
    visit(record, offset);
  } catch (const image::BadImage& bad) {
    throw dataset.Damage(
        shard.id.RecordsFile(), offset,
        fmt::format("{} does not decode: {}", Printable(record.filename), bad.what()));
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kData) throw;
    throw dataset.Damage(shard.id.RecordsFile(), offset, error.what());
  }
}

std::size_t FrameSizeAt(std::string_view bytes, const Dataset& dataset, const ShardInfo& shard,
                        std::uint64_t offset) {
  try {
    return record::FrameSize(bytes);
  } catch (const Error& error) {
    throw dataset.Damage(shard.id.RecordsFile(), offset, error.what());
  }
}

void ScanShard(storage::Storage& storage, const Dataset& dataset, const ShardInfo& shard,
               const RecordVisitor& visit) {
  const std::string file = shard.id.RecordsFile();
  const auto object = storage.Stat(dataset.PathOf(file));
  if (!object) throw dataset.Damage(file, 0, "the file is missing");

  storage::BlockReader reader(storage, *object);
  std::string buffer;
  std::string_view unread;
  std::uint32_t crc32c = 0;
  const auto fill = [&](std::size_t wanted) {
    while (unread.size() < wanted) {
      const std::string block = reader.Next();
      if (block.empty()) return;
      crc32c = Crc32c(block, crc32c);
      buffer.erase(0, buffer.size() - unread.size());
      unread = buffer += block;
    }
  };

  std::uint64_t offset = 0;
  for (std::uint64_t i = 0; i < shard.records; ++i) {
    fill(record::kHeaderBytes);
    const std::size_t size = FrameSizeAt(unread, dataset, shard, offset);
    fill(size);
    VisitFrame(unread, dataset, shard, offset, visit);
    unread.remove_prefix(size);
    offset += size;
  }
  if (object->size != offset) throw dataset.Damage(file, offset, "bytes follow the last record");
  if (offset != shard.size || crc32c != shard.crc32c) {
    throw dataset.Damage(file, 0, "its records are sound, but it is not the manifest's shard");
  }
}

void FetchRecords(storage::Storage& storage, const Dataset& dataset, const SplitInfo& split,
                  std::span<const std::int64_t> ids, const RecordVisitor& visit) {
  std::map<std::uint32_t, Offsets> indexes;
  for (const std::int64_t id : ids) {
    if (id < 0 || std::cmp_greater_equal(id, split.Records())) {
      throw Error(ErrorKind::kUsage, "there is no record {}; ids run from 0 to {}", id,
                  split.Records() - 1);
    }
    auto shard = split.shards.begin();
    std::uint64_t place = id;
    for (; place >= shard->records; ++shard) place -= shard->records;

    Offsets& offsets = indexes[shard->id.index];
    if (offsets.empty()) offsets = ReadIndex(storage, dataset, *shard).get();
    const std::string file = shard->id.RecordsFile();
    const std::uint64_t offset = offsets[place];
    auto read = storage.Read(
        {.path = dataset.PathOf(file), .offset = offset, .length = offsets[place + 1] - offset});
    VisitFrame(AwaitRead(read, dataset, file, offset), dataset, *shard, offset, visit);
  }
}

}  // namespace shardline::dataset
