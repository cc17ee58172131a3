
namespace shardline::pack {

// Removes the shards' files, receipts first. Unsafe while another pack uses the folder.
inline void DeleteShards(storage::Storage& storage, const Plan& plan,
                         const std::vector<dataset::ShardId>& shards) {
  for (const dataset::ShardId& shard : shards) {
    for (const std::string& file : shard.Files()) storage.Delete(plan.PathOf(file));
  }
}

}  // namespace shardline::pack
