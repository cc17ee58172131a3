#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string_view>

#include "shardline/storage/paths/path.h"
#include "shardline/storage/storage.h"

namespace shardline::source {

// A disk reads a whole folder to list any of it, and a Stat there is cheap. In a bucket, every
// request costs the same, be it a Stat or a page from anywhere in a listing.
inline bool IsOnDisk(std::string_view path) { return storage::Scheme(path).empty(); }

struct Found {
  storage::ObjectInfo object;  // Only the path, for a folder or an irregular file.
  bool is_folder = false;
  std::optional<storage::IrregularFile::Kind> oddity = {};
};

// A listing, one thing at a time in byte order, without a bucket's folder placeholders.
class Lister {
 public:
  Lister(storage::Storage& storage, const storage::ListRequest& request)
      : listing_(storage.List(request)) {}

  std::optional<Found> Next();

  // Whether `Next` will need another page.
  bool AtEndOfPage() const { return page_.empty(); }

 private:
  std::unique_ptr<storage::Listing> listing_;
  std::deque<Found> page_;
};

inline bool HoldsAnything(storage::Storage& storage, std::string folder) {
  return Lister(storage, {.prefix = std::move(folder), .page_size = 1}).Next().has_value();
}

}  // namespace shardline::source
