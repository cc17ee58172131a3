#pragma once

#include <cstdint>
#include <future>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "shardline/base/threads/memory_budget.h"
#include "shardline/base/threads/thread_pool.h"
#include "shardline/dataset/format/image_record.h"
#include "shardline/pack/committing/receipt.h"
#include "shardline/pack/plan.h"
#include "shardline/pack/writing/reuse.h"

namespace shardline::pack {

// A framed record, or why there is none.
struct Converted {
  std::optional<Rejection> rejection;
  std::string frame;
  std::vector<std::int64_t> labels;
  image::Size size;
  std::string_view conversion;
  std::string sources_line;
  bool reused = false;
  bool unindexed = false;  // A JPEG without an index.
  image::Losses losses = {};
};

// Starts to read an image's file. There is no future for an entry that needs no read.
std::future<std::string> FetchImage(storage::Storage& storage, const source::Entry& entry);

// Turns entries into records on its own threads, within a memory budget. Thread-safe.
class Converter {
 public:
  // Both must outlive it.
  Converter(storage::Storage& storage, const Plan& plan);

  // Starts fetching at once. The future throws what must stop the job, such as a failed read.
  std::future<Converted> Start(source::Entry entry);

  int threads() const { return threads_; }

 private:
  Converted Convert(source::Entry& entry, std::future<std::string> read);
  Converted MakeRecord(const source::Entry& entry, std::string file);
  Converted Reuse(source::Entry& entry, const EarlierInput& earlier, std::future<std::string> read);
  std::string_view ToStore(std::span<char> encoded, std::string_view jpeg_index) const;
  Converted Label(const source::Entry& entry, dataset::ImageRecord record,
                  std::string_view conversion) const;

  storage::Storage& storage_;
  const Plan& plan_;
  const int threads_;
  std::unordered_map<std::string_view, std::int64_t> class_ids_;
  std::optional<EarlierDataset> earlier_;
  MemoryBudget decoding_{std::uint64_t{1} << 30};
  ThreadPool pool_;
};

}  // namespace shardline::pack
