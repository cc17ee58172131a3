#include "shardline/loader/order/selection.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <memory>
#include <optional>
#include <span>
#include <utility>

#include "shardline/base/json/json.h"
#include "shardline/base/text/text.h"
#include "shardline/base/threads/thread_pool.h"
#include "shardline/dataset/reading/reader.h"
#include "shardline/dataset/scan.h"

namespace shardline::loader {
namespace {

bool Samples(const Options& options) {
  return options.sample != Sample::kNone || !options.weights.empty();
}

std::uint64_t CountSubset(std::uint64_t records, const Options& options) {
  const std::vector<std::int64_t>& ids = options.ids;
  if (std::isnan(options.share) || options.share <= 0 || options.share > 1) {
    throw Error(ErrorKind::kUsage, "the subset's share is {}, and must be over 0 and at most 1",
                options.share);
  }
  if (ids.empty()) {
    return std::max<std::uint64_t>(1, std::llround(options.share * static_cast<double>(records)));
  }
  if (options.share != 1) throw Error(ErrorKind::kUsage, "a subset is a share or ids, not both");
  if (ids.front() < 0 || std::cmp_greater_equal(ids.back(), records)) {
    throw Error(ErrorKind::kUsage, "the subset's ids must be from 0 to {}", records - 1);
  }
  if (const auto twice = std::ranges::adjacent_find(ids); twice != ids.end()) {
    throw Error(ErrorKind::kUsage, "the subset names record {} twice. To repeat it, use weights",
                *twice);
  }
  return ids.size();
}

void CheckWeights(std::uint64_t records, std::uint64_t selected, const Options& options) {
  const std::vector<double>& weights = options.weights;
  if (options.sample != Sample::kNone) {
    throw Error(ErrorKind::kUsage, "sampling goes by class or by weights, not both");
  }
  const auto usable = [](double weight) { return std::isfinite(weight) && weight >= 0; };
  if (weights.size() != records || !std::ranges::all_of(weights, usable)) {
    throw Error(ErrorKind::kUsage,
                "sample needs a finite weight, 0 or more, for each of the split's {} records",
                records);
  }
  for (std::uint64_t i = 0; i < selected; ++i) {
    if (weights[options.ids.empty() ? i : options.ids[i]] > 0) return;
  }
  throw Error(ErrorKind::kUsage, "sample gives every record in use a weight of 0");
}

constexpr int kLabelReaders = 8;

// The class ids of each record of a shard.
class ShardLabels {
 public:
  void AddRecord(std::span<const std::int64_t> labels) {
    labels_.insert(labels_.end(), labels.begin(), labels.end());
    starts_.push_back(static_cast<std::uint32_t>(labels_.size()));
  }

  std::size_t records() const { return starts_.size() - 1; }
  std::span<const std::uint32_t> Of(std::size_t record) const {
    return std::span(labels_).subspan(starts_[record], starts_[record + 1] - starts_[record]);
  }

 private:
  std::vector<std::uint32_t> labels_;
  std::vector<std::uint32_t> starts_ = {0};
};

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

// From the shards' receipts. A shard whose receipt does not list them is read through instead, so
// the process remembers the last answer for the next loader.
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

}  // namespace

std::uint64_t CountSelected(const dataset::SplitInfo& split, const Options& options) {
  const std::uint64_t selected = CountSubset(split.Records(), options);
  if (Samples(options) && !options.training) {
    throw Error(ErrorKind::kUsage, "sample is for training; evaluation counts every record once");
  }
  if (!options.weights.empty()) CheckWeights(split.Records(), selected, options);
  return selected;
}

Selection::Selection(storage::Storage& storage, const dataset::Dataset& dataset,
                     const dataset::SplitInfo& split, const Options& options,
                     const std::stop_token& stop)
    : options_(options),
      size_(CountSelected(split, options)),
      is_whole_split_(size_ == split.Records() && !Samples(options)) {
  if (!options.weights.empty()) StratifyByWeight();
  if (options.sample != Sample::kNone) StratifyByClass(storage, dataset, split, stop);
}

std::int64_t Selection::Id(std::uint64_t position) const {
  return options_.ids.empty() ? static_cast<std::int64_t>(position) : options_.ids[position];
}

void Selection::StratifyByWeight() {
  const auto weight = [&](std::int64_t id) { return options_.weights[id]; };
  for (std::uint64_t i = 0; i < size_; ++i) {
    if (weight(Id(i)) > 0) members_.push_back(Id(i));
  }
  std::ranges::stable_sort(members_, {}, weight);
  const double largest = weight(members_.back());  // So that their sum is finite.
  for (std::size_t end = 1; end <= members_.size(); ++end) {
    if (end < members_.size() && weight(members_[end]) == weight(members_[end - 1])) continue;
    strata_.push_back({weight(members_[end - 1]) / largest, end});
  }
}

void Selection::StratifyByClass(storage::Storage& storage, const dataset::Dataset& dataset,
                                const dataset::SplitInfo& split, const std::stop_token& stop) {
  const std::int64_t last = Id(size_ - 1);
  std::vector<dataset::ShardInfo> shards;
  for (std::uint64_t first = 0; std::cmp_less_equal(first, last); first += shards.back().records) {
    shards.push_back(split.shards[shards.size()]);
  }
  const auto labels = ReadLabels(storage, dataset, std::move(shards), stop);

  // Records without a label make a class of their own.
  const auto unlabelled = static_cast<std::uint32_t>(dataset.manifest.classes.size());
  const auto for_each_record = [&](const auto& visit) {
    auto shard = labels->begin();
    for (std::uint64_t i = 0, first = 0; i < size_; ++i) {
      while (Id(i) - first >= shard->records()) first += (shard++)->records();
      const std::span<const std::uint32_t> own = shard->Of(Id(i) - first);
      visit(Id(i), own.empty() ? std::span(&unlabelled, 1) : own);
    }
  };
  std::vector<std::uint64_t> counts(unlabelled + 1);
  for_each_record([&](std::int64_t /*id*/, std::span<const std::uint32_t> own) {
    for (const std::uint32_t label : own) ++counts[label];
  });
  std::vector<std::vector<std::int64_t>> classes(counts.size());
  for_each_record([&](std::int64_t id, std::span<const std::uint32_t> own) {
    const auto count_of = [&](std::uint32_t label) { return counts[label]; };
    classes[std::ranges::min(own, {}, count_of)].push_back(id);
  });

  for (std::size_t label = 0; label < classes.size(); ++label) {
    if (classes[label].empty()) continue;
    members_.insert(members_.end(), classes[label].begin(), classes[label].end());
    const auto count = static_cast<double>(counts[label]);
    strata_.push_back(
        {1 / (options_.sample == Sample::kSqrt ? std::sqrt(count) : count), members_.size()});
  }
}

// Systematic sampling: the weights lie end to end, and evenly spaced marks fall on them.
Tape Selection::ForEpoch(const OrderKey& key) const {
  if (strata_.empty()) return {size_, options_.ids};
  Random random{kSampleStream, key.seed, key.epoch};
  std::vector<std::int64_t> members = members_;
  double total = 0;
  std::size_t first = 0;
  for (const auto& [weight, end] : strata_) {
    const std::span stratum(&members[first], end - first);
    random.Shuffle(stratum);
    // Fused, so that hosts agree whatever their CPU.
    total = std::fma(weight, static_cast<double>(stratum.size()), total);
    first = end;
  }

  Tape tape{.size = size_, .sampled = true};
  tape.ids.reserve(size_);
  double reach = random.Uniform(0, 1);
  first = 0;
  for (const auto& [weight, end] : strata_) {
    const double draws = weight * static_cast<double>(size_) / total;
    for (; first < end; ++first) {
      for (reach += draws; reach >= 1; reach -= 1) tape.ids.push_back(members[first]);
    }
  }
  tape.ids.resize(size_, members.back());  // Rounding may leave it one short or over.
  std::ranges::sort(tape.ids);
  return tape;
}

}  // namespace shardline::loader
