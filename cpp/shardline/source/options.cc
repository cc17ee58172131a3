#include "shardline/source/options.h"

#include "shardline/options/option_list.h"

namespace shardline::source {
namespace {

// Declaring the options costs far more than reading or writing them, and every part carries them.
// So each thread declares them once.
struct DeclaredOptions {
  DeclaredOptions() {
    list.Add("source", values.source, options::Path("SOURCE"), "");
    Declare(list, values);
    for (const options::Option& option : list.all()) defaults.push_back(option.write());
  }

  static DeclaredOptions& Holding(const Options& options) {
    thread_local DeclaredOptions declared;
    declared.values = options;
    return declared;
  }

  Options values = {};
  options::OptionList list;
  std::vector<Json> defaults;
};

// One path is stored as itself, and several as a list.
void LetPathsRepeat(options::Option& option, std::string& first, std::vector<std::string>& more) {
  option.repeats = option.takes_commas = true;
  option.python_type = "Path | Sequence[Path]";
  option.read = [&, parse = options::Path("").parse](const std::string& text) {
    if (text.empty()) return;
    (first.empty() ? first : more.emplace_back()) = parse(text);
  };
  option.write = [&] {
    if (more.empty()) return Json(EscapeBytes(first));
    Json paths = NamesToJson(more);
    paths.insert(paths.begin(), EscapeBytes(first));
    return paths;
  };
}

double ParseConfidence(const std::string& text) {
  const std::optional<double> number = ParseDouble(text);
  if (!number || *number < 0) throw options::BadValue("0 or more");
  return *number;
}

}  // namespace

void Declare(options::OptionList& list, Options& options) {
  using options::Path;
  using options::Text;
  const auto column = Text("COLUMN", "str | int");

  if (list.Find("source") != nullptr) {
    LetPathsRepeat(list.At("source"), options.source, options.more_sources);
  }

  list.Heading("Sources");
  list.Add("layout", options.layout, Text("PATTERN"),
           "Where the class, split and group are in each path, as in '{split}_set/{class}/*'. * is "
           "any part of a name, and ** any folders (default: detected)");
  list.Add("ignore", options.ignore, Text("PATTERN", "str | Sequence[str]"),
           "Leave out the paths that match, such as '**/masks/**'; may be repeated")
      .takes_commas = true;
  list.Add("as_read", options.as_read, "Go on even if the source seems to have been misread");
  list.Add("validation", options.validation, Path("SOURCE"),
           "A separate source of validation images. Images that have no split then go to train");
  list.Add("test", options.test, Path("SOURCE"),
           "A separate source of test images. Images that have no split then go to train");
  list.Add("exclude", options.exclude, Path("FILE"),
           "Leave out the images listed in this file, which audit --write-exclusions can write");
  list.Add("relabel", options.relabel, Path("FILE"),
           "Correct labels from this label file, which the report of audit --deep can save");
  list.Add("group_by", options.group_by, column,
           "Keep images with the same value in this column, such as a patient, in one split "
           "(default: the column called group); or none");
  list.Add(
      "group_by_path", options.group_by_path, Text("REGEX"),
      "Keep images in one split if this regular expression finds the same text in their paths");
  list.Add("encoding", options.encoding, Text("NAME"),
           "The encoding of text files without a byte order mark, and of the names in a zip, such "
           "as cp1252 (default: UTF-8)");
  list.Add("merge_classes", options.merge_classes,
           "Merge classes whose names differ only in case, letter width or trailing dots. Every "
           "name becomes lower case");

  list.Heading("TFRecords from elsewhere");
  list.Add("image_key", options.image_key, Text("KEY"),
           "The feature with the encoded image (default: detected)");
  list.Add("label_key", options.label_key, Text("KEY"),
           "The feature with the class's number or name");
  list.Add("name_key", options.name_key, Text("KEY"), "The feature with the image's name");

  list.Heading("Label files");
  LetPathsRepeat(
      list.Add(
          "root", options.root, Path("DIR"),
          "The folder that a label file's paths start from (default: its own); may be repeated"),
      options.root, options.more_roots);
  list.Add("validation_root", options.validation_root, Path("DIR"),
           "Like --root, for the --validation file alone");
  list.Add("test_root", options.test_root, Path("DIR"), "Like --root, for the --test file alone");
  list.Add("path_column", options.path_column, column,
           "The column of image paths, by name or by number from 1");
  list.Add("label_column", options.label_column, Text("COLUMN", "str | int | Sequence[str]"),
           "The column of labels, or several with commas between");
  list.Add("split_column", options.split_column, column, "The column of splits, or none");
  list.Add("delimiter", options.delimiter, Text("CHAR"),
           "What separates cells: a character, tab or space (default: detected)");
  list.Add("label_separator", options.label_separator, Text("TEXT"),
           "What separates several labels in one cell");
  list.Add("multi_label", options.multi_label, "An image on several rows gets all their labels");
  list.Add("confidence_column", options.confidence_column, column,
           "The column with each label's confidence, or none. A label with confidence 0 is absent");
  list.Add("min_confidence", options.min_confidence,
           options::ValueType<double>{"X", "float", ParseConfidence},
           "Treat labels with less confidence than this as absent");
  list.Add("uncertain", options.uncertain, options::Choice({"absent", "present", "reject"}),
           "What -1 or ? means in a class's column that also holds 0 or nothing")
      .NullIfEmpty();
  list.Add("negatives", options.negatives, options::Choice({"keep", "reject"}),
           "What to do with images that have no label (default: keep those that a multi-label file "
           "marks as having no class)")
      .NullIfEmpty();
  list.Add("unlabelled", options.unlabelled, Text("A,B", "str | Sequence[str]"),
           "Labels that mean that an image has no label, such as -1");
  list.Add("keep_columns", options.keep_columns, Text("A,B|all", "str | Sequence[str]"),
           "Other columns to keep with the dataset, as evaluate --by needs");
}

std::vector<std::string> SourcesIn(const Options& options) {
  std::vector<std::string> sources = {options.source};
  sources.insert(sources.end(), options.more_sources.begin(), options.more_sources.end());
  return sources;
}

std::string KeyOfSource(std::size_t index) {
  return index == 0 ? "source" : fmt::format("source_{}", index + 1);
}

std::vector<std::string> PlacesIn(const Options& options) {
  std::vector<std::string> places = SourcesIn(options);
  places.insert(places.end(), {options.validation, options.test, options.root,
                               options.validation_root, options.test_root});
  places.insert(places.end(), options.more_roots.begin(), options.more_roots.end());
  std::erase(places, "");
  return places;
}

Options Following(const Suggestion& suggestion, const Options& options) {
  Json json = GivenOptions(options);
  for (const auto& [key, values] : suggestion.options) {
    for (const std::string& value : ValuesOf(key, values)) {
      Json& slot = key == "ignore" ? json[key].emplace_back() : json[key];
      slot = value.empty() ? Json() : Json(EscapeBytes(value));
    }
  }
  std::vector<std::string> sources = SourcesIn(options);
  for (std::size_t i = 0; i < sources.size(); ++i) {
    const auto other = suggestion.options.find(KeyOfSource(i));
    if (other != suggestion.options.end()) sources[i] = other->second;
  }
  json["source"] = NamesToJson(sources);
  return OptionsFromJson(std::move(json));
}

Json OptionsToJson(const Options& options) {
  return DeclaredOptions::Holding(options).list.ToJson();
}

Json GivenOptions(const Options& options) {
  const DeclaredOptions& declared = DeclaredOptions::Holding(options);
  Json given = Json::object();
  auto usual = declared.defaults.begin();
  for (const options::Option& option : declared.list.all()) {
    if (Json value = option.write(); value != *usual++) given[option.key] = std::move(value);
  }
  return given;
}

Options OptionsFromJson(Json json) {
  DeclaredOptions& declared = DeclaredOptions::Holding({});
  for (auto item = json.begin(); json.is_object() && item != json.end();) {
    item = declared.list.Find(item.key()) == nullptr ? json.erase(item) : std::next(item);
  }
  declared.list.Read(json, "a source");
  return declared.values;
}

}  // namespace shardline::source
