#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "shardline/source/labels/label_file.h"
#include "shardline/source/sorting/sorter.h"

namespace shardline::source {

// Tells which of a file's paths may start with folders that are not there, as those from another
// machine do.
class ForeignPaths {
 public:
  ForeignPaths(storage::Storage& storage, const LabelFile& file) : storage_(storage), file_(file) {}

  bool Holds(const std::string& written);

 private:
  storage::Storage& storage_;
  const LabelFile& file_;
  std::unordered_map<std::string, bool> is_there_;  // By folder.
};

// Finds the rows' images by listing `file.searched`, or else its root: a path under any of those
// folders, a bare name at any depth, or the longest end of a foreign path. Rows and files meet in a
// sort, so its memory grows only with the folders.
class ImageSearch {
 public:
  ImageSearch(storage::Storage& storage, const LabelFile& file, Progress* progress);

  void Add(const Row& row, bool is_foreign);

  // Gives each row back, with its image's path from `file.root`, and returns how many have one.
  // Throws kData for a row that fits two images, and for two images that fit one file.
  std::uint64_t Finish(const std::function<void(const Row&)>& visit);

  const std::vector<std::string>& roots() const { return roots_; }

 private:
  struct File;
  class Namesakes;

  // The files that share the most folders with the end of `folder`, and that end.
  std::vector<File> Match(const Namesakes& files, const std::string& written, bool is_foreign,
                          std::string& shared) const;
  // Whether the folder `there`, of the rows, can be the folder `here` under another name.
  bool MayBeSame(std::string_view there, std::string_view here) const;
  Error Ambiguous(const Row& row, const std::vector<File>& files, std::string_view shared) const;

  const LabelFile& file_;
  const std::vector<std::string> roots_;
  std::unordered_set<std::string> folders_here_;   // From the roots.
  std::unordered_set<std::string> folders_there_;  // As the rows have them.
  Sorter sorter_;
};

// Roots beside `file.root` under which some end of the path is an image.
Suggestions RootsNearby(storage::Storage& storage, const LabelFile& file,
                        const std::string& written);

}  // namespace shardline::source
