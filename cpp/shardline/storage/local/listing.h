#pragma once

#include <chrono>
#include <deque>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "shardline/storage/storage.h"

namespace shardline::storage {

// The names in one folder, which a disk gives only all together and in no order. Here they are in
// byte order. Subfolders end in a slash.
class FolderNames {
 public:
  // Returns 0, or the errno value of the failure.
  static int Read(const std::string& path, std::shared_ptr<const FolderNames>& names);

  const std::vector<const char*>& all() const { return names_; }

 private:
  void Add(const char* name, bool is_folder);

  std::deque<std::string> chunks_;  // A string for each name would take three times the memory.
  std::vector<const char*> names_;
};

// The last few large folders, so that one that is listed in many ranges is read once. Thread-safe.
class FolderCache {
 public:
  // As FolderNames::Read.
  int Read(const std::string& path, std::shared_ptr<const FolderNames>& names);

 private:
  struct Kept {
    std::string path;
    std::string version;
    std::chrono::steady_clock::time_point used;
    std::shared_ptr<const FolderNames> names;
  };

  std::mutex mutex_;
  std::vector<Kept> kept_;
};

// Walks folders in the order a bucket would list them. Holds the names of the open folders only.
// A folder in which the range starts is read through `cache`, which must outlive the listing.
std::unique_ptr<Listing> ListLocal(const ListRequest& request, FolderCache& cache);

}  // namespace shardline::storage
