#include "shardline/source/listing/lister.h"

#include <algorithm>
#include <string>
#include <utility>

namespace shardline::source {

std::optional<Found> Lister::Next() {
  while (page_.empty()) {
    std::optional<storage::ListPage> page = listing_->Next();
    if (!page) return std::nullopt;
    for (storage::ObjectInfo& object : page->objects) {
      if (!object.path.ends_with('/')) page_.push_back({.object = std::move(object)});
    }
    if (page->folders.empty() && page->oddities.empty()) continue;
    for (std::string& folder : page->folders) {
      page_.push_back({.object = {std::move(folder)}, .is_folder = true});
    }
    for (storage::IrregularFile& oddity : page->oddities) {
      page_.push_back({.object = {std::move(oddity.path)}, .oddity = oddity.kind});
    }
    std::ranges::sort(page_,
                      [](const Found& a, const Found& b) { return a.object.path < b.object.path; });
  }
  Found found = std::move(page_.front());
  page_.pop_front();
  return found;
}

}  // namespace shardline::source
