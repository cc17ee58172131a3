#pragma once

// Sorts more key-value pairs than fit in memory.

#include <cstddef>
#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "shardline/source/sorting/scratch_file.h"

namespace shardline::source {

// A block is pairs end to end. Each key and value leaves out what it shares with the one before,
// which in sorted paths is most of it.
class BlockBuilder {
 public:
  void Add(std::string_view key, std::string_view value);
  std::size_t size() const { return bytes_.size(); }

  // Returns the block, and starts another.
  std::string Take();

 private:
  std::string bytes_;
  std::string key_;
  std::string value_;
};

class BlockCursor {
 public:
  explicit BlockCursor(std::string block = {}) : block_(std::move(block)) {}

  // Moves to the next pair; false at the end.
  bool Next();
  const std::string& key() const { return key_; }
  const std::string& value() const { return value_; }

 private:
  std::string block_;
  std::size_t position_ = 0;
  std::string key_;
  std::string value_;
};

// An external merge sort, in which equal keys keep their order. Past `run_bytes`, sorted runs wait
// in a nameless file in TMPDIR.
class Sorter {
 public:
  explicit Sorter(std::size_t run_bytes = 32 << 20) : run_bytes_(run_bytes) {}

  void Add(std::string_view key, std::string_view value);

  // The next pair, valid until the next call; null at the end. Nothing may be added after it.
  const BlockCursor* Next();

 private:
  // A pair in `buffer_`.
  struct Slot {
    std::uint32_t offset;
    std::uint32_t key_size;
    std::uint32_t value_size;
  };
  struct Run {
    BlockCursor cursor;
    std::uint64_t offset = 0;        // Of its next block in the scratch file.
    std::deque<std::size_t> blocks;  // The sizes of those still there.
  };

  void EndRun(bool spill);
  bool Advance(Run& run) const;

  const std::size_t run_bytes_;
  std::string buffer_;
  std::vector<Slot> slots_;
  ScratchFile scratch_{"sort the label file's rows", "twice the file"};
  std::vector<Run> runs_;
  bool merging_ = false;
  // Of the runs that have pairs left. The one last returned is at the back.
  std::vector<Run*> heap_;
};

}  // namespace shardline::source
