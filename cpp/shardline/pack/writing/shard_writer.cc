#include "shardline/pack/writing/shard_writer.h"

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <tuple>
#include <utility>

#include "shardline/base/error.h"
#include "shardline/base/text/text.h"
#include "shardline/dataset/reading/frame_stream.h"
#include "shardline/dataset/reading/index.h"
#include "shardline/image/prepare/metadata.h"
#include "shardline/pack/committing/claim.h"
#include "shardline/pack/committing/shard_files.h"
#include "shardline/record/framing.h"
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

void AddRecord(const Converted& converted, Receipt& receipt) {
  ++receipt.shard.records;
  receipt.reused += converted.reused ? 1 : 0;
  receipt.unindexed += converted.unindexed ? 1 : 0;
  receipt.losses.Add(converted.losses);
  receipt.shard.size += converted.frame.size();
  for (const std::int64_t label : converted.labels) ++receipt.class_counts[label];
  receipt.labels += fmt::format("{} ", fmt::join(converted.labels, ","));
  if (!converted.conversion.empty()) ++receipt.converted[std::string(converted.conversion)];
  receipt.total_width += converted.size.width;
  receipt.total_height += converted.size.height;
}

// Whether a shard that an earlier release finished holds metadata, or perhaps a ruined picture.
bool NeedsScreening(storage::Storage& storage, const Plan& plan, const Receipt& receipt,
                    const storage::ObjectInfo& records) {
  if (receipt.screened) return false;
  if (receipt.losses.faint + receipt.losses.blank + receipt.losses.thinned > 0) return true;
  const dataset::Manifest manifest{.classes = plan.classes, .multi_label = plan.multi_label};
  dataset::FrameStream frames(storage, records, dataset::FrameStream::Compression::kNone);
  while (const std::optional<std::string_view> frame = frames.Next()) {
    const dataset::ImageRecord record =
        dataset::ParseRecord(record::UncheckedPayload(*frame), manifest);
    std::string copy(record.encoded);
    if (image::StripMetadata(copy, record.jpeg_index) != record.encoded) return true;
    // Its receipt does not say how each was converted.
    if (!receipt.converted.empty() && MayBeRuined(record, "resized")) return true;
  }
  return false;
}

// Deletes what a task published too late: the shard's files that neither the folder's dataset nor
// the plan saved there has a use for.
Intent WithdrawStrays(storage::Storage& storage, const Plan& plan, const Journal::State& state,
                      const dataset::ShardId& shard) {
  if (state.manifest) {
    const auto manifest = dataset::ParseManifest(*state.manifest, dataset::kManifestFile);
    if (manifest.splits[shard.split].shards.size() == shard.count) return {};
  }
  const std::optional<Plan> saved = ReadSavedPlan(storage, plan.options.dataset);
  std::vector<std::string> strays = shard.Files();
  if (saved && saved->shards[shard.split] == shard.count) {
    if (!state.manifest) return {};
    strays = {shard.RecordsFile(), shard.IndexFile()};  // Its split was left out.
  }
  Intent intent;
  AddDeletes(intent, StatShard(storage, plan, shard), strays);
  return intent;
}

}  // namespace

ShardWriter::ShardWriter(storage::Storage& storage, const Plan& plan, Progress& progress)
    : storage_(storage),
      plan_(plan),
      progress_(progress),
      journal_(storage, plan.options.dataset),
      limit_(plan),
      converter_(storage, plan) {}

Receipt ShardWriter::Write(const dataset::ShardId& shard, std::vector<source::Entry> entries) {
  constexpr int kMostLostUploads = 3;
  constexpr int kMostAttempts = 10;
  const bool has_receipt = storage_.Stat(plan_.PathOf(shard.ReceiptFile())).has_value();
  for (int attempt = 0, lost_uploads = 0;; ++attempt) {
    if (has_receipt || attempt > 0) {
      if (std::optional<Receipt> receipt = KeepOrClear(shard)) {
        Count(*receipt);
        if (attempt == 0) progress_.Skip(entries.size());
        return *std::move(receipt);
      }
    }
    if (attempt == kMostAttempts) {
      throw Error(ErrorKind::kData,
                  "other packs keep writing {} differently. Let them end, then run the same "
                  "command again",
                  Printable(plan_.PathOf(shard.RecordsFile())));
    }
    SortIntoPlaces(entries, plan_.options);
    const std::uint64_t before = journal_.settled();
    try {
      Receipt receipt = WriteAfresh(shard, entries);
      if (!journal_.MovedFrom(before)) return receipt;
    } catch (const Error& error) {
      // Other bytes are there: a twin task's, or those of an earlier run that left no receipt.
      if (error.kind() == ErrorKind::kAlreadyExists) continue;
      if (error.kind() != ErrorKind::kData && journal_.MayExplain(error, before)) continue;
      if (error.kind() != ErrorKind::kTransient || ++lost_uploads == kMostLostUploads) throw;
    }
  }
}

// Returns the receipt of a shard that is finished, and removes the files of one that is not.
std::optional<Receipt> ShardWriter::KeepOrClear(const dataset::ShardId& shard) {
  const std::string receipt_path = plan_.PathOf(shard.ReceiptFile());
  std::optional<Receipt> receipt;
  bool taken_over = false;
  journal_.Transact([&](const Journal::State& state) {
    receipt.reset();
    taken_over = ReadSavedFingerprint(storage_, plan_.options.dataset) != plan_.fingerprint;
    if (state.manifest && !taken_over) {
      receipt = ParseReceipt(storage_.Read({receipt_path}).get(), shard);
    }
    if (state.manifest || taken_over) return WithdrawStrays(storage_, plan_, state, shard);

    const Contents contents = StatShard(storage_, plan_, shard);
    if (contents.contains(shard.ReceiptFile())) {
      receipt = UsableReceipt(storage_.Read({receipt_path}).get(), shard, plan_, build_);
    }
    if (receipt && FirstMismatch(storage_, contents, *receipt, false)) receipt.reset();
    if (receipt && NeedsScreening(storage_, plan_, *receipt, contents.at(shard.RecordsFile()))) {
      receipt.reset();
    }
    Intent intent;
    if (!receipt) AddDeletes(intent, contents, shard.Files());
    return intent;
  });
  if (taken_over) RequireClaim(storage_, plan_);
  return receipt;
}

Receipt ShardWriter::WriteAfresh(const dataset::ShardId& shard,
                                 const std::vector<source::Entry>& entries) {
  Receipt receipt{.fingerprint = plan_.fingerprint, .build = build_, .shard = {.id = shard}};
  const auto records = storage_.Create(plan_.PathOf(shard.RecordsFile()));
  std::string index;
  std::string sources;
  ConvertInOrder(entries, [&](Converted&& converted) {
    sources += converted.sources_line;
    if (converted.rejection) {
      receipt.rejections.push_back(*std::move(converted.rejection));
      Count(receipt);
    } else {
      records->Append(converted.frame);
      dataset::AppendIndexLine(index, receipt.shard.size, converted.frame.size());
      AddRecord(converted, receipt);
      if (converted.losses.wide > 0) {
        const std::scoped_lock lock(mutex_);
        limit_.Notice(converted.losses);
      }
    }
    progress_.Advance(1);
  });

  const auto write = [&](const std::string& file, std::string_view bytes) {
    return storage::WriteObject(storage_, plan_.PathOf(file), bytes).crc32c.value();
  };
  // These two only spare a late task the trouble of withdrawing its files.
  RequireClaim(storage_, plan_);
  if (storage_.Stat(plan_.PathOf(dataset::kManifestFile))) {
    throw Error(ErrorKind::kAlreadyExists, "the dataset is finished");
  }
  const storage::ObjectInfo published = records->Publish();
  receipt.shard.crc32c = published.crc32c.value();
  receipt.version = published.version;
  receipt.shard.index_crc32c = write(shard.IndexFile(), index);
  receipt.sources_crc32c = write(shard.SourcesFile(), sources);
  write(shard.ReceiptFile(), FormatReceipt(receipt));
  return receipt;
}

void ShardWriter::ConvertInOrder(const std::vector<source::Entry>& entries,
                                 const std::function<void(Converted&&)>& emit) {
  // Enough files to hide a bucket's latency, and enough bytes to give each thread a large photo.
  const std::size_t most_files = std::max(256, 4 * converter_.threads());
  const std::uint64_t most_bytes = std::max<std::uint64_t>(4, converter_.threads()) * (16 << 20);

  std::deque<std::future<Converted>> window;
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

void ShardWriter::Count(const Receipt& receipt) {
  const std::scoped_lock lock(mutex_);
  std::size_t& counted = counted_[receipt.shard.id.Stem()];
  while (counted < receipt.rejections.size()) limit_.Count(receipt.rejections[counted++]);
}

}  // namespace shardline::pack
