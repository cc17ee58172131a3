#include "shardline/pack/committing/shard_files.h"

#include <deque>
#include <utility>

#include "shardline/base/error.h"
#include "shardline/image/prepare/prepare.h"
#include "shardline/storage/objects.h"

namespace shardline::pack {

Contents StatShard(storage::Storage& storage, const Plan& plan, const dataset::ShardId& shard) {
  Contents contents;
  for (const std::string& file : shard.Files()) {
    if (auto object = storage.Stat(plan.PathOf(file))) contents[file] = *std::move(object);
  }
  return contents;
}

std::optional<std::string> FirstMismatch(storage::Storage& storage, const Contents& contents,
                                         const Receipt& receipt, bool trust_version) {
  const dataset::ShardId& id = receipt.shard.id;
  for (const std::string& file : id.Files()) {
    if (!contents.contains(file)) return file;
  }
  const auto holds = [&](const std::string& file, std::uint32_t crc32c) {
    return storage::ChecksumOf(storage, contents.at(file)) == crc32c;
  };
  const storage::ObjectInfo& records = contents.at(id.RecordsFile());
  const bool trusted = trust_version && !records.crc32c && records.version == receipt.version;
  if (records.size != receipt.shard.size ||
      !(trusted || holds(id.RecordsFile(), receipt.shard.crc32c))) {
    return id.RecordsFile();
  }
  if (!holds(id.IndexFile(), receipt.shard.index_crc32c)) return id.IndexFile();
  if (receipt.sources_crc32c && !holds(id.SourcesFile(), *receipt.sources_crc32c)) {
    return id.SourcesFile();
  }
  return std::nullopt;
}

void AddReplacedShards(Intent& intent, const Contents& contents, const Plan& plan,
                       const std::vector<Intent>& history) {
  for (const Intent& earlier : history) {
    for (const dataset::ShardId& shard : dataset::AllShards(earlier.replaced)) {
      if (shard.count != plan.shards[shard.split]) AddDeletes(intent, contents, shard.Files());
    }
  }
}

void AddLeftOutShards(Intent& intent, const Contents& contents, const Plan& plan,
                      const dataset::Manifest& manifest) {
  for (const dataset::ShardId& shard : dataset::AllShards(plan.shards)) {
    if (!manifest.splits[shard.split].shards.empty()) continue;
    AddDeletes(intent, contents, {shard.RecordsFile(), shard.IndexFile()});
  }
}

void ReadReceipts(storage::Storage& storage, const Plan& plan,
                  const std::vector<dataset::ShardId>& shards,
                  const std::function<void(const dataset::ShardId&, const std::string&)>& visit) {
  constexpr std::size_t kReadsAhead = 64;
  std::deque<std::future<std::string>> reads;
  auto next = shards.begin();
  for (const dataset::ShardId& shard : shards) {
    for (; next != shards.end() && reads.size() < kReadsAhead; ++next) {
      reads.push_back(storage.Read({.path = plan.PathOf(next->ReceiptFile())}));
    }
    visit(shard, reads.front().get());
    reads.pop_front();
  }
}

std::optional<Receipt> UsableReceipt(std::string_view text, const dataset::ShardId& shard,
                                     const Plan& plan, std::string_view build) {
  try {
    Receipt receipt = ParseReceipt(text, shard);
    if (receipt.fingerprint == plan.fingerprint &&
        image::CodecsStillMatch(AsThisRelease(receipt.build), build)) {
      return receipt;
    }
    return std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace shardline::pack
