#pragma once

// One label file: where its images are, and what a pass over its rows shows.

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "shardline/base/progress.h"
#include "shardline/source/labels/parsing/rows.h"
#include "shardline/source/options.h"
#include "shardline/storage/storage.h"

namespace shardline::source {

struct LabelFile {
  storage::ObjectInfo object;
  std::string root = {};                     // What its paths start from. Folders end in a slash.
  std::string base = {};                     // What its entries' names are relative to.
  std::optional<dataset::Split> split = {};  // For every row, whatever the row says.
  bool split_folders = false;                // Otherwise, a path's first folder names its split.
  bool slash_is_root = false;                // A path that starts with / lies under the root.
  std::vector<std::string> searched = {};    // Folders to list for images that paths miss.
  std::string layout = {};                   // --layout, if it is for this file.
  std::uint64_t most_rows = UINT64_MAX;      // A trial reads no more.
  bool misses_root = false;                  // Its first images are not where their paths say.
  std::optional<dataset::Split> named_split = {};  // By its own name, for rows that give none.

  auto Fields() { return std::tie(object, root, base, split, split_folders, layout); }
};

// Throws kUsage if the name is that of an image, a spreadsheet, or an archive that we do not read.
void RefuseIfNoLabelFile(const std::string& path);

// The files that a pattern such as export/*.jsonl matches, if they all are named like label files.
// Empty ones, which exports in shards leave behind, are left out.
std::vector<storage::ObjectInfo> LabelFilesMatching(storage::Storage& storage,
                                                    const std::string& pattern);

// Where the file's images may be: first what the flags or the default say, then guesses.
std::vector<std::string> LikelyRoots(const LabelFile& file, const Options& options);

// The first of `roots` that holds any of the file's first images, if one does.
std::optional<std::string> FindRoot(storage::Storage& storage, const LabelFile& file,
                                    const Options& options, const std::vector<std::string>& roots);

// Gives the file that root, or else the first, and notes how its paths lead from there to images.
void SettleRoot(storage::Storage& storage, LabelFile& file, const Options& options,
                const std::vector<std::string>& roots);

// The files in a folder that could be label files, unless there is one for each image.
std::vector<storage::ObjectInfo> TablesIn(storage::Storage& storage, const std::string& folder);

// Hugging Face's metadata.csv or metadata.jsonl, if `folder` has one.
std::optional<storage::ObjectInfo> FindMetadata(storage::Storage& storage,
                                                const std::string& folder);

struct LabelUse {
  std::uint64_t rows = 0;
  std::string place = {};  // The file and line of the first, for a message.
};
using LabelUses = std::map<std::string, LabelUse>;

// Its size is bounded, however long the file.
struct LabelSummary {
  std::string description;
  std::vector<std::string> notes;
  LabelUses classes;  // The first ten thousand.
  bool multi_label = false;
  bool in_split_folders = true;  // Every path starts with the name of a split.
  std::string label_heading;
  std::uint64_t labelled_rows = 0;
  std::uint64_t rows_in_fours = 0;
  SplitsByColumn unread_splits;
  dataset::Tally repeated_subjects;  // See RowReader.

  // Takes in what another file's summary says of labels and columns.
  void AddLabelsOf(const LabelSummary& other);
};

// Checks every row, and calls `visit` with it and the KeyOf its path.
LabelSummary ScanLabelFile(storage::Storage& storage, const LabelFile& file, const Options& options,
                           const std::function<void(const std::string&, const Row&)>& visit,
                           Progress* progress = nullptr);

}  // namespace shardline::source
