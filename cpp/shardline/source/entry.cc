#include "shardline/source/entry.h"

#include <fmt/core.h>

#include "shardline/base/hash.h"

namespace shardline::source {

std::string VersionOfContent(std::string_view image) { return fmt::format("{:016x}", Hash(image)); }

void NameAsLater(std::string_view prefix, Entry& entry) {
  entry.name.insert(0, prefix);
  entry.prefix_size = prefix.size();
  entry.from_later_source = true;
}

void Reject(Entry& entry, std::string_view reason, std::string detail) {
  entry.kind = EntryKind::kRejected;
  entry.reason = reason;
  entry.detail = std::move(detail);
  entry.lost_labels = std::exchange(entry.labels, {});
}

void Ignore(Entry& entry, std::string_view reason, std::string detail) {
  Reject(entry, reason, std::move(detail));
  entry.kind = EntryKind::kIgnored;
  entry.lost_labels.clear();
}

}  // namespace shardline::source
