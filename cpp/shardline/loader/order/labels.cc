#include "shardline/loader/order/labels.h"

#include <atomic>
#include <optional>
#include <utility>

#include "shardline/base/json/json.h"
#include "shardline/base/text/text.h"
#include "shardline/base/threads/thread_pool.h"
#include "shardline/dataset/reading/reader.h"
#include "shardline/dataset/scan.h"

namespace shardline::loader {
namespace {

constexpr int kLabelReaders = 8;

// Nothing unless the receipt is this shard's, and its labels add up to its own counts.
std::optional<ShardLabels> LabelsInReceipt(const Json& receipt, const dataset::ShardInfo& shard,
                                           std::size_t classes) {
  if (receipt.at("crc32c") != shard.crc32c || !receipt.contains("labels")) return std::nullopt;
  ShardLabels found;
  std::map<std::int64_t, std::uint64_t> counts;
  std::vector<std::int64_t> labels;
  std::string_view rest = receipt.at("labels").get_ref<const std::string&>();
  for (std::size_t end = rest.find(' '); end != std::string_view::npos; end = rest.find(' ')) {
    labels.clear();
    for (const std::string_view word : SplitText(rest.substr(0, end), ',')) {
      if (word.empty()) continue;
      const std::uint64_t label = ParseUnsigned(word).value_or(classes);
      if (label >= classes) return std::nullopt;
      ++counts[labels.emplace_back(static_cast<std::int64_t>(label))];
    }
    found.AddRecord(labels);
    rest.remove_prefix(end + 1);
  }
  if (found.records() != shard.records ||
      counts != receipt.at("class_counts").get<decltype(counts)>()) {
    return std::nullopt;
  }
  return found;
}

std::optional<ShardLabels> ReadReceiptLabels(const dataset::Reader& reader,
                                             const dataset::ShardInfo& shard, std::size_t classes) {
  const std::string file = shard.id.ReceiptFile();
  try {
    return ReadJson(reader.Await(reader.Start(file), file, 0), file,
                    [&](const Json& receipt) { return LabelsInReceipt(receipt, shard, classes); });
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kData) throw;
    return std::nullopt;  // A dataset is whole without its receipts.
  }
}

ShardLabels ScanLabels(storage::Storage& storage, const dataset::Dataset& dataset,
                       const dataset::ShardInfo& shard, const std::stop_token& stop) {
  ShardLabels found;
  const auto add = [&](const dataset::ImageRecord& record, std::uint64_t /*offset*/) {
    if (stop.stop_requested()) throw Error(ErrorKind::kCancelled, "reading was stopped");
    found.AddRecord(record.labels);
  };
  dataset::ScanShard(storage, dataset, shard, add);
  return found;
}

}  // namespace

void ShardLabels::AddRecord(std::span<const std::int64_t> labels) {
  labels_.insert(labels_.end(), labels.begin(), labels.end());
  starts_.push_back(static_cast<std::uint32_t>(labels_.size()));
}

std::shared_ptr<const std::vector<ShardLabels>> ReadLabels(storage::Storage& storage,
                                                           const dataset::Dataset& dataset,
                                                           std::vector<dataset::ShardInfo> shards,
                                                           const std::stop_token& stop) {
  struct Answer {
    std::string folder;
    std::vector<dataset::ShardInfo> shards;  // With their checksums.
    std::vector<ShardLabels> labels;
  };
  // Never destroyed, since a loader may still run at exit.
  static auto* const last = new std::atomic<std::shared_ptr<const Answer>>();

  std::shared_ptr<const Answer> answer = last->load();
  if (!answer || answer->folder != dataset.folder || answer->shards != shards) {
    const dataset::Reader reader(storage, dataset, stop);
    std::vector<ShardLabels> labels(shards.size());
    ParallelFor(shards.size(), kLabelReaders, [&](std::size_t i) {
      auto listed = ReadReceiptLabels(reader, shards[i], dataset.manifest.classes.size());
      labels[i] = listed ? *std::move(listed) : ScanLabels(storage, dataset, shards[i], stop);
    });
    answer = std::make_shared<Answer>(Answer{dataset.folder, std::move(shards), std::move(labels)});
    last->store(answer);
  }
  return {answer, &answer->labels};
}

}  // namespace shardline::loader
