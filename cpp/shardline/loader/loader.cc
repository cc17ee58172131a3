#include "shardline/loader/loader.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <utility>

#include "shardline/base/threads/cores.h"
#include "shardline/base/threads/thread_name.h"
#include "shardline/dataset/reading/reader.h"
#include "shardline/dataset/scan.h"
#include "shardline/loader/order/lanes.h"
#include "shardline/loader/order/selection.h"
#include "shardline/loader/render.h"
#include "shardline/record/framing.h"

namespace shardline::loader {
namespace {

// Records that wait for a decoder. With the windows that they come from, and the one being
// fetched, that is at most 640 MB.
constexpr std::uint64_t kUndecodedBytes = 256 << 20;
constexpr std::uint64_t kSliceBytes = 32 << 20;

// The same options, with `width` set and `ids` sorted. Throws kUsage if they suit no dataset.
Options Checked(Options options) {
  constexpr int kLargestSize = 16'384;
  constexpr std::uint64_t kLargestBatchBytes = std::uint64_t{16} << 30;
  if (options.width == 0) options.width = options.size;
  const auto [least, most] = std::minmax(options.size, options.width);
  if (options.batch_size < 1 || least < 1 || most > kLargestSize) {
    throw Error(ErrorKind::kUsage, "batch_size must be positive and size from 1 to {}",
                kLargestSize);
  }
  if (std::uint64_t{3} * options.size * options.width * options.batch_size > kLargestBatchBytes) {
    throw Error(ErrorKind::kUsage, "a batch of {} images at {} x {} px is over the limit of 16 GiB",
                options.batch_size, options.size, options.width);
  }
  if (options.host < 0 || options.host >= options.hosts) {
    throw Error(ErrorKind::kUsage, "host is {}, and must be from 0 to hosts - 1, which is {}",
                options.host, options.hosts - 1);
  }
  if (options.order == Order::kElastic && kElasticHosts % options.hosts != 0) {
    throw Error(ErrorKind::kUsage,
                "the elastic order needs a number of hosts that divides {}, and hosts is {}. The "
                "static order takes any",
                kElasticHosts, options.hosts);
  }
  if (std::isnan(options.erase) || options.erase < 0 || options.erase > 1) {
    throw Error(ErrorKind::kUsage, "erase is {}, and must be from 0 to 1", options.erase);
  }
  std::ranges::sort(options.ids);
  return options;
}

std::uint64_t CountOnHost(std::uint64_t records, const Options& options, std::uint64_t host) {
  // Hosts take the records in turns.
  const std::uint64_t turn = options.order == Order::kElastic ? options.batch_size : 1;
  const std::uint64_t round = turn * options.hosts;
  const std::uint64_t rest = records % round;
  return (records / round * turn) + std::min(turn, rest - std::min(rest, host * turn));
}

std::uint64_t CountSteps(const dataset::SplitInfo& split, const Options& options) {
  const std::uint64_t records = CountSelected(split, options);
  if (!options.drop_remainder) {
    const std::uint64_t steps = DivideUp(DivideUp(records, options.hosts), options.batch_size);
    if (options.pad || CountOnHost(records, options, options.hosts - 1) >= steps) return steps;
    throw Error(ErrorKind::kUsage,
                "{} records cannot give each of {} hosts an image in every step. Set pad, and "
                "leave out the images whose mask is 0",
                records, options.hosts);
  }
  const std::uint64_t steps = records / options.hosts / options.batch_size;
  if (steps > 0) return steps;
  throw Error(ErrorKind::kUsage,
              "drop_remainder leaves nothing of {} records. Use a smaller batch_size, or keep the "
              "remainder",
              records);
}

// The records for the next `slots` of a batch, or as many as make a slice.
std::vector<RawRecord> TakeSlice(EpochReader& reader, std::size_t slots) {
  std::vector<RawRecord> records;
  for (std::uint64_t bytes = 0; records.size() < slots && bytes < kSliceBytes;) {
    std::optional<RawRecord> record = reader.Next();
    if (!record) break;
    bytes += records.emplace_back(*std::move(record)).frame.size();
  }
  return records;
}

bool PassesChecksum(std::string_view frame) {
  try {
    record::Payload(frame);
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

// Part of a batch. It goes to the decoders a slice at a time, so that one of large photos is never
// in memory whole.
struct Loader::Slice {
  MemoryBudget::Lease lease;
  std::size_t first;  // Within the batch's slots.
  std::vector<RawRecord> records;
  std::atomic<std::size_t> next = 0;
};

Loader::Loader(storage::Storage& storage, dataset::Dataset dataset, Options options)
    : storage_(storage),
      dataset_(std::move(dataset)),
      options_(Checked(std::move(options))),
      split_(dataset_.SplitNamed(options_.split)),
      steps_(CountSteps(split_, options_)),
      host_records_(CountOnHost(CountSelected(split_, options_), options_, options_.host)),
      threads_(ThreadCount(options_.threads)),
      target_{options_.width, options_.size},
      image_bytes_(3 * image::Area(target_)),
      label_width_(dataset_.manifest.multi_label ? dataset_.manifest.classes.size() : 1),
      buffers_(image_bytes_ * options_.batch_size),
      undecoded_(kUndecodedBytes),
      pool_(threads_),
      producer_([this](const std::stop_token& stop) { Produce(stop); }) {}

bool Loader::Ready() const {
  return pending_.empty() ? produced_all_ : pending_.front()->workers == 0;
}

bool Loader::Wait(std::chrono::milliseconds patience) {
  std::unique_lock lock(mutex_);
  return changed_.wait_for(lock, patience, [this] { return Ready(); });
}

std::optional<Batch> Loader::Next() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return Ready(); });
  if (pending_.empty()) {
    if (read_error_) std::rethrow_exception(read_error_);
    return std::nullopt;
  }
  if (pending_.front()->error) std::rethrow_exception(pending_.front()->error);
  Batch batch = std::move(pending_.front()->batch);
  pending_.pop_front();
  changed_.notify_all();
  return batch;
}

void Loader::Produce(const std::stop_token& stop) {
  NameThisThread("shardline-feed");
  std::exception_ptr error;
  try {
    const Selection selection(storage_, dataset_, split_, options_, stop);
    std::uint64_t epoch = options_.epoch + (options_.start_step / steps_);
    std::uint64_t step = options_.start_step % steps_;
    for (auto reader = StartEpoch(selection, epoch, step, stop); reader; ++epoch, step = 0) {
      std::unique_ptr<EpochReader> following;
      for (; step < steps_; ++step) {
        Schedule(*reader, epoch, step, stop);
        if (!following && (reader->AllFetched() || step + 1 == steps_)) {
          following = StartEpoch(selection, epoch + 1, 0, stop);
        }
      }
      reader = std::move(following);
    }
  } catch (...) {
    error = std::current_exception();
  }
  const std::scoped_lock lock(mutex_);
  read_error_ = error;
  produced_all_ = true;
  changed_.notify_all();
}

std::unique_ptr<EpochReader> Loader::StartEpoch(const Selection& selection, std::uint64_t epoch,
                                                std::uint64_t first_step,
                                                const std::stop_token& stop) {
  if (options_.epochs && epoch - options_.epoch >= *options_.epochs) return nullptr;
  const OrderKey key{options_.training, options_.seed, epoch,
                     static_cast<std::uint64_t>(options_.host),
                     static_cast<std::uint64_t>(options_.hosts)};
  std::shared_ptr<const EpochOrder> order =
      options_.order == Order::kStatic && selection.IsWholeSplit()
          ? OrderWholeSplit(split_, key)
          : OrderByLanes(split_, selection.ForEpoch(key), LanesOf(options_, selection.size()), key);
  return std::make_unique<EpochReader>(storage_, blocks_, dataset_, split_, std::move(order),
                                       RecordsBefore(first_step), stop);
}

std::uint64_t Loader::RecordsBefore(std::uint64_t step) const {
  const std::uint64_t before = std::min(step * options_.batch_size, host_records_);
  const bool would_be_empty = step + 1 == steps_ && before == host_records_ && !options_.pad;
  return would_be_empty ? before - (options_.batch_size / 2) : before;
}

void Loader::Schedule(EpochReader& reader, std::uint64_t epoch, std::uint64_t step,
                      const std::stop_token& stop) {
  const std::size_t count = RecordsBefore(step + 1) - RecordsBefore(step);
  const std::size_t slots = options_.pad ? options_.batch_size : count;
  const auto pending = std::make_shared<PendingBatch>();
  pending->epoch = epoch;
  pending->slots = SlotsInReadingOrder(options_, count);
  std::vector<RawRecord> records = TakeSlice(reader, count);

  // Small batches need a longer queue to keep every thread busy.
  const std::size_t most_ahead = 3 + (4 * static_cast<std::size_t>(threads_) / options_.batch_size);
  std::unique_lock lock(mutex_);
  changed_.wait(lock, stop, [&] { return pending_.size() < most_ahead; });
  if (stop.stop_requested()) throw Error(ErrorKind::kCancelled, "the loader was closed");
  lock.unlock();

  pending->batch = {buffers_.Take(), std::vector<std::int32_t>(slots * label_width_),
                    std::vector<std::uint8_t>(slots), std::vector<std::int64_t>(slots, -1)};
  std::size_t filled = 0;
  while (!records.empty()) {
    const std::size_t first = std::exchange(filled, filled + records.size());
    Dispatch(pending, first, std::move(records), stop);
    records = TakeSlice(reader, count - filled);
  }
  const std::span pixels(pending->batch.images.get(), slots * image_bytes_);
  std::ranges::fill(pixels.subspan(filled * image_bytes_), 0);

  lock.lock();
  pending_.push_back(pending);
  changed_.notify_all();
}

void Loader::Dispatch(const std::shared_ptr<PendingBatch>& pending, std::size_t first,
                      std::vector<RawRecord> records, const std::stop_token& stop) {
  std::uint64_t bytes = 0;
  for (const RawRecord& record : records) bytes += record.frame.size();
  const int workers = std::min<int>(threads_, static_cast<int>(records.size()));
  const std::shared_ptr<Slice> slice(new Slice{{undecoded_, bytes}, first, std::move(records)});
  {
    const std::scoped_lock lock(mutex_);
    pending->workers += workers;
  }
  for (int i = 0; i < workers; ++i) {
    pool_.Submit([this, pending, slice, stop] { Work(*pending, *slice, stop); });
  }
}

void Loader::Work(PendingBatch& pending, Slice& slice, const std::stop_token& stop) {
  NameThisThread("shardline-work");
  std::exception_ptr error;
  try {
    for (std::size_t i = slice.next++; i < slice.records.size() && !stop.stop_requested();
         i = slice.next++) {
      Fill(pending, pending.slots[slice.first + i], std::move(slice.records[i]), stop);
    }
  } catch (...) {
    error = std::current_exception();
  }
  const std::scoped_lock lock(mutex_);
  if (!pending.error) pending.error = error;
  if (--pending.workers == 0) changed_.notify_all();
}

void Loader::Fill(PendingBatch& pending, std::size_t slot, RawRecord raw,
                  const std::stop_token& stop) const {
  std::string read_again;
  if (!PassesChecksum(raw.frame)) {
    raw.frame = read_again = dataset::Reader(storage_, dataset_, stop)
                                 .ReadFrames(*raw.shard, {raw.offset, raw.frame.size()});
  }
  Batch& batch = pending.batch;
  const auto fill = [&](const dataset::ImageRecord& record, std::uint64_t /*offset*/) {
    Render(record, options_, {pending.epoch, static_cast<std::uint64_t>(raw.id), raw.repeat},
           target_, {batch.images.get() + (slot * image_bytes_), image_bytes_});

    if (dataset_.manifest.multi_label) {
      for (const std::int64_t id : record.labels) batch.labels[(slot * label_width_) + id] = 1;
    } else {
      batch.labels[slot] = static_cast<std::int32_t>(record.labels.front());
    }
    batch.mask[slot] = 1;
    batch.ids[slot] = raw.id;
  };
  dataset::VisitPayload(record::UncheckedPayload(raw.frame), dataset_, *raw.shard, raw.offset,
                        fill);
}

}  // namespace shardline::loader
