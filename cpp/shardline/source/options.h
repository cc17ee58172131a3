#pragma once

#include <string>
#include <vector>

#include "shardline/base/error.h"
#include "shardline/base/json/json_fwd.h"

namespace shardline::options {
class OptionList;
}

namespace shardline::source {

// Where the images and their labels are. An empty string means not given.
struct Options {
  std::string source;      // Class folders, a label file, an archive or shards.
  std::string validation;  // Likewise; with either of these, images that have no split go to train.
  std::string test;
  std::string root;             // What a label file's relative paths start from.
  std::string validation_root;  // In place of `root`, for that label file alone.
  std::string test_root;

  // How to read label files, where that cannot be told from them.
  std::string path_column;  // A column's name, or its number counted from 1.
  std::string label_column;
  std::string split_column;
  std::string encoding;         // As iconv names it.
  std::string delimiter;        // Between cells: one character, "tab" or "space".
  std::string label_separator;  // Between the labels in one cell.
  bool multi_label = false;     // Rows for one image add up, and are no conflict.

  // The features of TFRecords, where they are not the usual ones.
  std::string image_key;
  std::string label_key;
  std::string name_key;

  std::string exclude;  // A file that names images to leave out.

  std::string group_by;       // A label file's column, or "none".
  std::string group_by_path;  // A regular expression on the entry's name.

  std::string layout = {};               // A Pattern.
  std::vector<std::string> ignore = {};  // Likewise.
  bool as_read = false;                  // No doubt stops the job.

  std::vector<std::string> more_roots = {};  // After `root`.
  std::string confidence_column = {};
  double min_confidence = 0;
  std::string uncertain = {};  // What a mark such as -1 means: absent, present or reject.
  std::string negatives = {};  // What becomes of an image that has no label: keep or reject.
  std::string keep_columns = {};
  std::string relabel = {};  // A file of labels that replace the source's.

  std::vector<std::string> more_sources = {};  // After `source`.
  std::string unlabelled = {};                 // Labels that mean no label, with commas between.
  bool merge_classes = false;                  // Every label becomes its FoldedName.
};

// Each SOURCE, in the order given.
std::vector<std::string> SourcesIn(const Options& options);

inline bool NamesGroupColumn(const Options& options) {
  return !options.group_by.empty() && options.group_by != "none";
}

// Whether --validation or --test is given.
inline bool HasSplitsApart(const Options& options) {
  return !options.validation.empty() || !options.test.empty();
}

// A suggestion's key for the SOURCE at `index`: source, source_2, source_3...
std::string KeyOfSource(std::size_t index);

// Every file or folder that images or labels may come from.
std::vector<std::string> PlacesIn(const Options& options);

// As they would be after taking the suggestion.
Options Following(const Suggestion& suggestion, const Options& options);

// Every field but `source`, which commands take by position. If `list` has that, it may then
// repeat.
void Declare(options::OptionList& list, Options& options);

// Keys are the flags' names with _ for -. Reading leaves absent keys at their defaults and makes
// paths canonical.
Json OptionsToJson(const Options& options);
Json GivenOptions(const Options& options);  // Without those that are at their defaults.
Options OptionsFromJson(Json json);

}  // namespace shardline::source
