#pragma once

// The interface of a kind of source. driver.cc lists the kinds.

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "shardline/source/archives/view.h"
#include "shardline/source/labels/matching/label_sorter.h"
#include "shardline/source/listing/part.h"
#include "shardline/source/source.h"

namespace shardline::source {

// SOURCE, --validation or --test.
struct Location {
  std::string path;
  std::optional<dataset::Split> split = {};      // For every image, whatever the source says.
  std::optional<storage::ObjectInfo> file = {};  // Nothing for a folder or a pattern.
};

// What the drivers of one SOURCE share.
struct Context {
  ArchiveView& storage;
  const Options options;                  // With canonical paths.
  const std::vector<Location> locations;  // The main source comes first.
  const std::string dataset;              // Ends in a slash, unless there is none.
  const int ways;
  const std::uint64_t most_rows;  // Of each label file.
  Progress* const progress;       // May be null.
  std::string pattern = {};       // The main source's, if it is folders.
  std::vector<std::string> notes = {};
  LabelSorter labels = {};
  std::vector<std::string> classes = {};  // Those of the --classes file.
  bool former_rules = false;              // See Settings.
  bool labelled_elsewhere = false;        // Another SOURCE is a label file.
  bool lists_omitted = false;  // A folder is listed beside its own label file, to be joined.

  // Any driver may add the label files that it finds. The label files' driver lists them all.
  LabelSummary AddLabelFile(LabelFile file);

  // Throws if `path` lies in the dataset.
  void RefuseIfInDataset(const std::string& path) const;
};

// Examines a job's locations of one kind, and divides them into parts.
class Driver {
 public:
  virtual ~Driver() = default;

  // Takes `location` if it is of this kind, and says in a few words how it is read.
  virtual std::optional<std::string> Add(const Location& location) = 0;

  // Whether the job has nothing of this kind.
  virtual bool empty() const = 0;

  // Called once every driver has all its locations.
  virtual void Finish() {}

  virtual Extent extent() const = 0;

  // Nothing at the end.
  virtual std::optional<Slice> NextSlice() = 0;
};

struct Kind {
  std::string_view singular;  // For messages, as in "it is a label file".
  std::string_view plural;    // "That flag is for label files". It names the kind in a part too.
  std::vector<std::string> flags;  // The options, by their keys, that not every kind uses.
  bool may_lie_in_archives = false;

  // The context outlives the driver.
  std::unique_ptr<Driver> (*open)(Context& context);

  // Lists one of its driver's slices, on any machine.
  void (*list)(storage::Storage& storage, const Options& options, const Slice& slice,
               const std::function<void(Entry&&)>& emit);
};

// A location goes to the first kind that takes it. The last takes whatever is left.
std::span<const Kind* const> Kinds();

extern const Kind kFolders;

// Gives train to an entry of that kind, unless it names a split or could never have one.
void SendRestToTrain(const Kind& kind, Entry& entry);

// For work that is all made at once, and handed out in order.
template <typename Item>
std::optional<Item> TakeFirst(std::deque<Item>& items) {
  if (items.empty()) return std::nullopt;
  Item first = std::move(items.front());
  items.pop_front();
  return first;
}

template <typename KindOfDriver>
std::unique_ptr<Driver> OpenDriver(Context& context) {
  return std::make_unique<KindOfDriver>(context);
}

}  // namespace shardline::source
