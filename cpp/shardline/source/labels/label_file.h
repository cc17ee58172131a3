#pragma once

// One label file: where its images are, and what a pass over its rows shows.

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "shardline/source/labels/rows.h"
#include "shardline/source/options.h"
#include "shardline/storage/storage.h"

namespace shardline::source {

struct LabelFile {
  storage::ObjectInfo object;
  std::string root = {};                     // What its paths start from. Folders end in a slash.
  std::string base = {};                     // What its entries' names are relative to.
  std::optional<dataset::Split> split = {};  // For every row, whatever the row says.
  bool split_folders = false;                // Otherwise, a path's first folder names its split.
};

// Groups only steer images into splits, so a file for validation or test needs none.
Options OptionsFor(const LabelFile& file, Options options);

// Throws kUsage if the name is that of an image, an archive or a spreadsheet.
void RefuseIfNoLabelFile(const std::string& path);

// Where the file's images may be: first what the flags or the default say, then guesses.
std::vector<std::string> LikelyRoots(const LabelFile& file, const Options& options);

// The first of `roots` that holds any of the file's first images, if one does.
std::optional<std::string> FindRoot(storage::Storage& storage, const LabelFile& file,
                                    const Options& options, const std::vector<std::string>& roots);

// Hugging Face's metadata.csv or metadata.jsonl, if `folder` has one.
std::optional<storage::ObjectInfo> FindMetadata(storage::Storage& storage,
                                                const std::string& folder);

// Its size is bounded, however long the file.
struct LabelSummary {
  std::string description;
  std::vector<std::string> notes;
  std::set<std::string> classes;  // The first ten thousand.
  bool multi_label = false;
  bool holds_out = false;        // Some row names a split other than train.
  bool in_split_folders = true;  // Every path starts with the name of a split.
};

// Checks every row, and calls `visit` with it and the KeyOf its path.
LabelSummary ScanLabelFile(storage::Storage& storage, const LabelFile& file, const Options& options,
                           const std::function<void(const std::string&, const Row&)>& visit);

}  // namespace shardline::source
