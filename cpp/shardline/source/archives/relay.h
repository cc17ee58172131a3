#pragma once

// Only the machine that has indexed an archive can list what is in it. So it lists those sources
// itself, and its parts carry the entries. Whoever lists such a part adds the compressed images.

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "shardline/source/archives/view.h"
#include "shardline/source/listing/part.h"

namespace shardline::source {

class ArchiveRelay {
 public:
  // Of its parts, and of any other whose slice has no file and a batch of entries as its payload.
  static constexpr std::string_view kKind = "entries";

  explicit ArchiveRelay(const ArchiveView& view) : view_(view) {}

  // An entry that was listed through the view.
  void Add(Entry entry);

  // Nothing at the end. No entry may be added after it.
  std::optional<Slice> NextSlice();

  static void List(storage::Storage& storage, const Slice& slice,
                   const std::function<void(Entry&&)>& emit);

 private:
  const ArchiveView& view_;
  std::deque<std::string> ready_;
  // By archive, the encoded entries of its compressed members, with their numbers.
  std::map<const storage::ObjectInfo*, std::vector<std::pair<std::uint64_t, std::string>>> waiting_;
};

}  // namespace shardline::source
