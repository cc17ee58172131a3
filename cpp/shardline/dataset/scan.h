#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "shardline/dataset/dataset.h"
#include "shardline/dataset/format/image_record.h"

namespace shardline::dataset {

// Gets a record and where it starts. A kData error or BadImage from it is reported as damage there.
using RecordVisitor = std::function<void(const ImageRecord& record, std::uint64_t offset)>;

// Reads a shard from start to end, checking each record and then the whole against the manifest.
// Throws kData, naming the file and offset, or kChanged if the dataset was replaced.
void ScanShard(storage::Storage& storage, const Dataset& dataset, const ShardInfo& shard,
               const RecordVisitor& visit);

// Reads single records by their number in the split, in the order given.
void FetchRecords(storage::Storage& storage, const Dataset& dataset, const SplitInfo& split,
                  std::span<const std::int64_t> ids, const RecordVisitor& visit);

// Checks and visits the one frame that `bytes` starts with, which lies at `offset` in the shard.
void VisitFrame(std::string_view bytes, const Dataset& dataset, const ShardInfo& shard,
                std::uint64_t offset, const RecordVisitor& visit);

// The same for a payload that has been checked.
void VisitPayload(std::string_view payload, const Dataset& dataset, const ShardInfo& shard,
                  std::uint64_t offset, const RecordVisitor& visit);

// The size of the frame that `bytes` starts with.
std::size_t FrameSizeAt(std::string_view bytes, const Dataset& dataset, const ShardInfo& shard,
                        std::uint64_t offset);

}  // namespace shardline::dataset
