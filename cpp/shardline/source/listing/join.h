#pragma once

// Makes one entry of those for one file: when several sources name it, or when a folder's own label
// file does. They meet in a sort on the machine that divides the job, whose parts then carry them.

#include <cstddef>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "shardline/source/entry.h"
#include "shardline/source/options.h"
#include "shardline/source/sorting/sorter.h"

namespace shardline::source {

// What one source says about a file.
struct Mention {
  std::size_t source = 0;  // Its place among the sources.
  bool from_row = false;   // Of a label file, as against a file found in a folder.
  Entry entry = {};
};

class Join {
 public:
  // With `spares_classes`, a folder such as unlabeled/ is a class like any other.
  Join(const Options& options, bool spares_classes);

  // Thread-safe.
  void Add(const Mention& mention);

  // Each file under the name that its earliest source gives it; nothing at the end. Throws kData
  // where sources differ on its split or group. Nothing may be added after it.
  std::optional<Mention> Next();

 private:
  void ReadNextFile();
  bool IsInIgnoredClass(const Mention& mention) const;
  void Reconcile(Mention& kept, Mention other) const;
  void ReconcileImages(Mention& kept, const Mention& other) const;

  const Options options_;
  const std::vector<std::string> sources_;
  const bool spares_classes_;
  std::mutex mutex_;
  Sorter sorter_;
  const BlockCursor* next_ = nullptr;  // The first mention of the next file.
  bool started_ = false;
  std::vector<Mention> ready_;
};

}  // namespace shardline::source
