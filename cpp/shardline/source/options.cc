#include "shardline/source/options.h"

#include "shardline/options/option_list.h"

namespace shardline::source {
namespace {

options::OptionList ListWithSource(Options& options) {
  options::OptionList list;
  list.Add("source", options.source, options::Path("SOURCE"), "");
  Declare(list, options);
  return list;
}

}  // namespace

void Declare(options::OptionList& list, Options& options) {
  using options::Path;
  using options::Text;
  const auto column = Text("COLUMN", "str | int");

  list.Heading("Sources");
  list.Add("validation", options.validation, Path("SOURCE"),
           "Another source, for validation; SOURCE then goes wholly to train");
  list.Add("test", options.test, Path("SOURCE"), "Likewise for the test split");
  list.Add("exclude", options.exclude, Path("FILE"),
           "Leave out the images named in this file, such as audit --write-exclusions makes");
  list.Add("group_by", options.group_by, column,
           "Keep images with the same value in this column, such as a patient, in one split");
  list.Add("group_by_path", options.group_by_path, Text("REGEX"),
           "Likewise for what this captures, or else matches, in each relative path");
  list.Add("encoding", options.encoding, Text("NAME"),
           "Of label, class and exclusion files, such as cp1251 "
           "(default: Unicode or Windows-1252, as found)");

  list.Heading("TFRecords from elsewhere");
  list.Add("image_key", options.image_key, Text("KEY"),
           "The feature with the encoded image (default: as found)");
  list.Add("label_key", options.label_key, Text("KEY"),
           "The feature with the class's number or name");
  list.Add("name_key", options.name_key, Text("KEY"), "The feature with the image's name");

  list.Heading("Label files");
  list.Add("root", options.root, Path("DIR"),
           "What relative paths start from (default: the label file's folder)");
  list.Add("validation_root", options.validation_root, Path("DIR"),
           "The same, for --validation alone");
  list.Add("test_root", options.test_root, Path("DIR"), "The same, for --test alone");
  list.Add("path_column", options.path_column, column,
           "The column of image paths, by name or by number from 1");
  list.Add("label_column", options.label_column, Text("COLUMN", "str | int | Sequence[str]"),
           "The column of labels, or several with commas between");
  list.Add("split_column", options.split_column, column, "The column of splits, or none");
  list.Add("delimiter", options.delimiter, Text("CHAR"),
           "What separates cells: a character, tab or space (default: as found)");
  list.Add("label_separator", options.label_separator, Text("TEXT"),
           "What separates several labels in one cell");
  list.Add("multi_label", options.multi_label, "An image on several rows gets all their labels");
}

Json OptionsToJson(const Options& options) {
  Options copy = options;
  return ListWithSource(copy).ToJson();
}

Options OptionsFromJson(const Json& json) {
  Options options;
  options::OptionList list = ListWithSource(options);
  Json ours = Json::object();
  for (const auto& item : json.items()) {
    if (list.Find(item.key()) != nullptr) ours[item.key()] = item.value();
  }
  list.Read(ours, "a source");
  return options;
}

}  // namespace shardline::source
