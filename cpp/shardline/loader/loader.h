#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "shardline/base/threads/memory_budget.h"
#include "shardline/base/threads/thread_pool.h"
#include "shardline/dataset/dataset.h"
#include "shardline/loader/epoch_reader.h"
#include "shardline/loader/options.h"
#include "shardline/loader/pools.h"

namespace shardline::loader {

class Selection;

// It has `ids.size()` images, and never none. An epoch's last batch is short. A host that would
// have nothing for that step divides the batch before in two, so all hosts take the same steps.
// With `Options::pad` it is always full: padding comes last, black, with label 0, id -1 and mask 0.
struct Batch {
  std::shared_ptr<std::uint8_t> images;  // count x height x width x 3
  std::vector<std::int32_t> labels;      // count, or multi-hot: count x classes
  std::vector<std::uint8_t> mask;
  std::vector<std::int64_t> ids;  // Record numbers in the split.
};

// Reads and decodes a few batches ahead of one consumer. The batches depend on the dataset and
// the options alone, `threads` aside. Destroying it stops its threads at their next image.
class Loader {
 public:
  // Throws kUsage for bad options. `storage` must outlive the loader.
  Loader(storage::Storage& storage, dataset::Dataset dataset, Options options);

  // Whether `Next` would return at once, after waiting up to `patience` for that.
  bool Wait(std::chrono::milliseconds patience);

  // Nothing after the last batch. Damage is kData, naming the file and offset, and a dataset that
  // was replaced is kChanged. Every failure is final.
  std::optional<Batch> Next();

 private:
  struct PendingBatch {
    Batch batch;
    std::uint64_t epoch = 0;
    std::vector<std::size_t> slots;  // Of its records, in the order that they are read.
    int workers = 0;                 // Still at it. This and `error` are guarded by `mutex_`.
    std::exception_ptr error;
  };

  struct Slice;

  void Produce(const std::stop_token& stop);
  std::unique_ptr<EpochReader> StartEpoch(const Selection& selection, std::uint64_t epoch,
                                          std::uint64_t first_step, const std::stop_token& stop);
  std::uint64_t RecordsBefore(std::uint64_t step) const;
  void Schedule(EpochReader& reader, std::uint64_t epoch, std::uint64_t step,
                const std::stop_token& stop);
  void Dispatch(const std::shared_ptr<PendingBatch>& pending, std::size_t first,
                std::vector<RawRecord> records, const std::stop_token& stop);
  void Work(PendingBatch& pending, Slice& slice, const std::stop_token& stop);
  void Fill(PendingBatch& pending, std::size_t slot, RawRecord raw,
            const std::stop_token& stop) const;
  bool Ready() const;

  storage::Storage& storage_;
  const dataset::Dataset dataset_;
  const Options options_;
  const dataset::SplitInfo& split_;
  const std::uint64_t steps_;         // In an epoch.
  const std::uint64_t host_records_;  // In an epoch, with any remainder that is dropped.
  const int threads_;
  const image::Size target_;
  const std::size_t image_bytes_;
  const std::size_t label_width_;
  BufferPool buffers_;
  BlockPool blocks_;
  MemoryBudget undecoded_;

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<std::shared_ptr<PendingBatch>> pending_;
  bool produced_all_ = false;
  std::exception_ptr read_error_;

  ThreadPool pool_;
  std::jthread producer_;
};

}  // namespace shardline::loader
