#pragma once

#include <deque>
#include <future>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "shardline/base/memory_budget.h"
#include "shardline/base/thread_pool.h"
#include "shardline/image/prepare.h"
#include "shardline/storage/storage.h"

namespace shardline::predict {

struct ImageFile {
  std::string path;     // As given, or the folder as given and the name within it.
  std::string encoded;  // What TensorFlow decodes upright and in the right colours.
  std::string error;    // Instead of `encoded`: a stable word, a colon and a sentence.
};

// The images among some files and folders, in order, read and converted ahead of the caller.
// In a folder, what pack would ignore is passed over. For one thread at a time.
class ImageFiles {
 public:
  // Throws kNotFound for a path with nothing at it or below it.
  ImageFiles(storage::Storage& storage, const std::vector<std::string>& paths,
             image::PrepareOptions options);

  std::optional<ImageFile> Next();

 private:
  std::optional<storage::ObjectInfo> NextObject();
  void TakePage(storage::ListPage page);
  ImageFile Load(const storage::ObjectInfo& object);

  storage::Storage& storage_;
  const image::PrepareOptions options_;
  std::deque<storage::ObjectInfo> given_;  // A folder's path ends in a slash.
  std::string folder_;
  std::unique_ptr<storage::Listing> listing_;
  std::deque<storage::ObjectInfo> listed_;
  std::deque<std::future<ImageFile>> ahead_;
  MemoryBudget budget_;
  ThreadPool pool_;
};

}  // namespace shardline::predict
