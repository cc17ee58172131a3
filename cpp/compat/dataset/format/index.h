#include <future>

namespace shardline::dataset {

// Waits for a read of `file` at `offset`, and reports a missing file as damage.
inline std::string AwaitRead(std::future<std::string>& read, const Dataset& dataset,
                             std::string_view file, std::uint64_t offset) {
  try {
    return read.get();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kNotFound) throw;
    throw dataset.Damage(file, offset, "the file is missing");
  }
}

// Starts reading a shard's index; `get` parses it. The arguments must outlive the future.
inline std::future<Offsets> ReadIndex(storage::Storage& storage, const Dataset& dataset,
                                      const ShardInfo& shard) {
  const std::string file = shard.id.IndexFile();
  return std::async(std::launch::deferred, [&dataset, &shard, file,
                                            read = storage.Read({dataset.PathOf(file)})]() mutable {
    return ParseIndex(AwaitRead(read, dataset, file, 0), dataset, shard);
  });
}

}  // namespace shardline::dataset
