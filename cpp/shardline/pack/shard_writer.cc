#include "shardline/pack/shard_writer.h"

#include <algorithm>
#include <deque>
#include <tuple>
#include <utility>

#include "shardline/base/error.h"
#include "shardline/dataset/index.h"
#include "shardline/image/prepare.h"
#include "shardline/pack/claim.h"
#include "shardline/pack/hashing.h"
#include "shardline/storage/objects.h"

namespace shardline::pack {
namespace {

void SortIntoPlaces(std::vector<source::Entry>& entries, const Options& options) {
  // Sources given apart, as with --validation, may share a name.
  std::ranges::sort(entries, [&](const source::Entry& a, const source::Entry& b) {
    const std::uint64_t place_a = PlaceHash(a, options);
    const std::uint64_t place_b = PlaceHash(b, options);
    return std::tie(place_a, a.name, a.split, a.labels, a.version, a.path) <
           std::tie(place_b, b.name, b.split, b.labels, b.version, b.path);
  });
}

void AddRecord(const Outcome& outcome, Receipt& receipt) {
  ++receipt.shard.records;
  receipt.reused += outcome.reused ? 1 : 0;
  receipt.shard.size += outcome.frame.size();
  for (const std::int64_t label : outcome.labels) ++receipt.class_counts[label];
  if (!outcome.conversion.empty()) ++receipt.converted[std::string(outcome.conversion)];
  receipt.total_width += outcome.size.width;
  receipt.total_height += outcome.size.height;
}

bool MayPass(const Rejection& rejection) {
  return rejection.reason == kChangedReason || rejection.reason == kUnreadableReason;
}

}  // namespace

ShardWriter::ShardWriter(storage::Storage& storage, const Plan& plan, Progress& progress)
    : storage_(storage),
      plan_(plan),
      progress_(progress),
      limit_(plan),
      converter_(storage, plan) {}

Receipt ShardWriter::Write(const dataset::ShardId& shard, std::vector<source::Entry> entries) {
  constexpr int kAttempts = 3;
  bool in_the_way = storage_.Stat(plan_.PathOf(shard.ReceiptFile())).has_value();
  for (int attempt = 1;; ++attempt) {
    if (in_the_way) {
      if (std::optional<Receipt> receipt = FinishedReceipt(shard)) {
        Count(*receipt);
        progress_.Skip(entries.size());
        return *std::move(receipt);
      }
      RequireClaim(storage_, plan_);
      DeleteShards(storage_, plan_, {shard});
    }
    try {
      SortIntoPlaces(entries, plan_.options);
      return WriteAfresh(shard, entries);
    } catch (const Error& error) {
      // Other bytes are there: a twin task's, or those of an earlier build that left no receipt.
      in_the_way = error.kind() == ErrorKind::kAlreadyExists;
      const bool upload_lost = error.kind() == ErrorKind::kTransient;
      if (!(in_the_way || upload_lost) || attempt == kAttempts) throw;
    }
  }
}

Receipt ShardWriter::WriteAfresh(const dataset::ShardId& shard,
                                 const std::vector<source::Entry>& entries) {
  Receipt receipt{.fingerprint = plan_.fingerprint, .build = build_, .shard = {.id = shard}};
  const auto records = storage_.Create(plan_.PathOf(shard.RecordsFile()));
  std::string index;
  std::string sources;
  ConvertInOrder(entries, [&](Outcome&& outcome) {
    sources += outcome.sources_line;
    if (outcome.rejection) {
      receipt.rejections.push_back(*std::move(outcome.rejection));
      Count(receipt);
    } else {
      records->Append(outcome.frame);
      dataset::AppendIndexLine(index, receipt.shard.size, outcome.frame.size());
      AddRecord(outcome, receipt);
    }
    progress_.Advance(1);
  });

  const auto write = [&](const std::string& file, std::string_view bytes) {
    return storage::WriteObject(storage_, plan_.PathOf(file), bytes).crc32c.value();
  };
  RequireClaim(storage_, plan_);
  receipt.shard.crc32c = records->Publish().crc32c.value();
  receipt.shard.index_crc32c = write(shard.IndexFile(), index);
  write(shard.SourcesFile(), sources);
  write(shard.ReceiptFile(), FormatReceipt(receipt));
  return receipt;
}

void ShardWriter::ConvertInOrder(const std::vector<source::Entry>& entries,
                                 const std::function<void(Outcome&&)>& emit) {
  // Enough files to hide a bucket's latency, and enough bytes to give each thread a large photo.
  const std::size_t most_files = std::max(256, 4 * converter_.threads());
  const std::uint64_t most_bytes = std::max<std::uint64_t>(4, converter_.threads()) * (16 << 20);

  std::deque<std::future<Outcome>> window;
  std::uint64_t window_bytes = 0;
  auto next = entries.begin();
  for (const source::Entry& entry : entries) {
    for (; next != entries.end() && window.size() < most_files && window_bytes < most_bytes;
         ++next) {
      window.push_back(converter_.Start(*next));
      window_bytes += next->size;
    }
    // Sleeping through several results at a time saves a thread switch for each.
    if (window.front().wait_for(std::chrono::seconds(0)) != std::future_status::ready) {
      window[window.size() / 16].wait();
    }
    emit(window.front().get());
    window.pop_front();
    window_bytes -= entry.size;
  }
}

std::optional<Receipt> ShardWriter::FinishedReceipt(const dataset::ShardId& shard) {
  const auto text = storage::ReadIfPresent(storage_, plan_.PathOf(shard.ReceiptFile()));
  if (!text) return std::nullopt;
  Receipt receipt;
  try {
    receipt = ParseReceipt(*text, shard);
  } catch (const Error&) {
    return std::nullopt;
  }
  const bool finished = receipt.fingerprint == plan_.fingerprint &&
                        image::CodecsStillMatch(receipt.build, build_) &&
                        std::ranges::none_of(receipt.rejections, MayPass) &&
                        Holds(shard.RecordsFile(), receipt.shard.crc32c) &&
                        Holds(shard.IndexFile(), receipt.shard.index_crc32c) &&
                        storage_.Stat(plan_.PathOf(shard.SourcesFile()));
  return finished ? std::optional(std::move(receipt)) : std::nullopt;
}

bool ShardWriter::Holds(const std::string& file, std::uint32_t crc32c) {
  const auto object = storage_.Stat(plan_.PathOf(file));
  return object && storage::ChecksumOf(storage_, *object) == crc32c;
}

void ShardWriter::Count(const Receipt& receipt) {
  const std::scoped_lock lock(mutex_);
  std::size_t& counted = counted_[receipt.shard.id.Stem()];
  while (counted < receipt.rejections.size()) limit_.Count(receipt.rejections[counted++]);
}

}  // namespace shardline::pack
