#include "cli/source_flags.h"

#include <string>

namespace shardline::cli {

void AddSourceFlags(CLI::App& command, source::Options& options) {
  std::string group = "Sources";
  const auto add = [&](const char* flag, const char* value, std::string& field, const char* help) {
    return command.add_option(flag, field, help)->type_name(value)->group(group);
  };
  add("--validation", "SOURCE", options.validation,
      "Another source, for validation; SOURCE then goes wholly to train");
  add("--test", "SOURCE", options.test, "Likewise for the test split");
  add("--exclude", "FILE", options.exclude,
      "Leave out the images named in this file, such as audit --write-exclusions makes");
  add("--group-by", "COLUMN", options.group_by,
      "Keep images with the same value in this column, such as a patient, in one split");
  add("--group-by-path", "REGEX", options.group_by_path,
      "Likewise for what this captures, or else matches, in each relative path");

  group = "TFRecords from elsewhere";
  add("--image-key", "KEY", options.image_key,
      "The feature with the encoded image (default: as found)");
  add("--label-key", "KEY", options.label_key, "The feature with the class's number or name");
  add("--name-key", "KEY", options.name_key, "The feature with the image's name");

  group = "Label files";
  add("--root", "DIR", options.root,
      "What relative paths start from (default: the label file's folder)");
  add("--validation-root", "DIR", options.validation_root, "The same, for --validation alone");
  add("--test-root", "DIR", options.test_root, "The same, for --test alone");
  add("--path-column", "COLUMN", options.path_column,
      "The column of image paths, by name or by number from 1");
  add("--label-column", "COLUMN", options.label_column,
      "The column of labels, or several with commas between");
  add("--split-column", "COLUMN", options.split_column, "The column of splits, or none");
  add("--encoding", "NAME", options.encoding,
      "Such as shift_jis (default: Unicode or Windows-1252, as found)");
  add("--delimiter", "CHAR", options.delimiter,
      "What separates cells: a character, tab or space (default: as found)");
  add("--label-separator", "TEXT", options.label_separator,
      "What separates several labels in one cell");
  command
      .add_flag("--multi-label", options.multi_label,
                "An image on several rows gets all their labels")
      ->group(group);
}

}  // namespace shardline::cli
