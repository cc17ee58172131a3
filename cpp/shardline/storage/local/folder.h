#pragma once

// The names in one folder on a disk, which gives them only all together and in no order.

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <deque>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

namespace shardline::storage {

// In byte order. Subfolders end in a slash.
class FolderNames {
 public:
  // Returns 0, or the errno value of the failure.
  static int Read(const std::string& path, std::shared_ptr<const FolderNames>& names);

  std::size_t size() const { return names_.size(); }
  const char* operator[](std::size_t i) const { return names_[i]; }

  // How many names pass `test`. All that do must precede all that do not.
  template <typename Test>
  std::size_t CountWhile(Test test) const {
    return std::ranges::partition_point(names_, test) - names_.begin();
  }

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

}  // namespace shardline::storage
