#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "shardline/source/source.h"
#include "shardline/storage/storage.h"

namespace shardline::predict {

// The images among some files, folders and label files, in order and in bounded
// memory. In a folder, what pack would ignore is passed over. For one thread at a time.
class InputListing {
 public:
  // Throws kNotFound for a path with nothing at it or below it. Without `label_files`, which says
  // how to read them, every file that is named is taken for an image.
  InputListing(storage::Storage& storage, const std::vector<std::string>& paths,
               std::optional<source::Options> label_files);

  // Its path is as it was given, or the folder as it was given and the name within it. One that
  // cannot be found has no version.
  std::optional<storage::ObjectInfo> Next();

 private:
  bool Refill();
  void Begin(storage::ObjectInfo given);
  void TakePage(storage::ListPage page);

  storage::Storage& storage_;
  const std::optional<source::Options> label_files_;
  std::deque<storage::ObjectInfo> given_;  // A folder's path ends in a slash.
  std::string folder_;
  std::unique_ptr<storage::Listing> listing_;
  std::unique_ptr<source::Source> rows_;
  std::deque<storage::ObjectInfo> listed_;
};

bool IsPackedDataset(storage::Storage& storage, const std::string& path);

}  // namespace shardline::predict
