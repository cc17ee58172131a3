#include "shardline/source/part.h"

#include "shardline/base/json.h"
#include "shardline/base/text.h"
#include "shardline/source/names.h"

namespace shardline::source {
namespace {

std::string BytesAt(const Json& json, const char* key) {
  return UnescapeBytes(json.at(key).get<std::string>());
}

std::string_view SplitOrNone(std::optional<dataset::Split> split) {
  return split ? dataset::SplitName(*split) : "";
}

Json ToJson(const FolderSource& source) {
  return {{"root", EscapeBytes(source.root)},
          {"split_folders", source.split_folders},
          {"split", SplitOrNone(source.split)},
          {"unlabelled", NamesToJson(source.unlabelled)},
          {"excluded", NamesToJson(source.excluded)}};
}

FolderSource FolderSourceFrom(const Json& json) {
  return {BytesAt(json, "root"), json.at("split_folders").get<bool>(),
          SplitCalled(BytesAt(json, "split")), NamesFromJson(json.at("unlabelled")),
          NamesFromJson(json.at("excluded"))};
}

Json ToJson(const LabelSource& source) {
  Json json = {
      {"files", Json::array()}, {"folders", Json::array()}, {"multi_label", source.multi_label}};
  for (const LabelFile& file : source.files) {
    json["files"].push_back({{"path", EscapeBytes(file.object.path)},
                             {"size", file.object.size},
                             {"version", EscapeBytes(file.object.version)},
                             {"root", EscapeBytes(file.root)},
                             {"base", EscapeBytes(file.base)},
                             {"split", SplitOrNone(file.split)},
                             {"split_folders", file.split_folders}});
  }
  for (const FolderSource& folder : source.folders) json["folders"].push_back(ToJson(folder));
  return json;
}

LabelSource LabelSourceFrom(const Json& json) {
  LabelSource source{.multi_label = json.at("multi_label").get<bool>()};
  for (const Json& file : json.at("files")) {
    source.files.push_back(
        {{BytesAt(file, "path"), file.at("size").get<std::uint64_t>(), BytesAt(file, "version")},
         BytesAt(file, "root"),
         BytesAt(file, "base"),
         SplitCalled(BytesAt(file, "split")),
         file.at("split_folders").get<bool>()});
  }
  for (const Json& folder : json.at("folders")) source.folders.push_back(FolderSourceFrom(folder));
  return source;
}

Json ToJson(const RecordSource& source) {
  const RecordKeys& keys = source.keys;
  return {
      {"records", EscapeBytes(source.file.path)},
      {"size", source.file.size},
      {"version", EscapeBytes(source.file.version)},
      {"name", EscapeBytes(source.name)},
      {"keys", NamesToJson({keys.image, keys.label, keys.class_name, keys.name, keys.names_file})},
      {"split", SplitOrNone(source.split)}};
}

RecordSource RecordSourceFrom(const Json& json) {
  const std::vector<std::string> keys = NamesFromJson(json.at("keys"));
  return {
      {BytesAt(json, "records"), json.at("size").get<std::uint64_t>(), BytesAt(json, "version")},
      BytesAt(json, "name"),
      {keys.at(0), keys.at(1), keys.at(2), keys.at(3), keys.at(4)},
      SplitCalled(BytesAt(json, "split"))};
}

}  // namespace

Part WritePart(const Share& share) {
  return CompactJson(
      {{"options", OptionsToJson(share.options)},
       {"source", std::visit([](const auto& source) { return ToJson(source); }, share.source)},
       {"start", EscapeBytes(share.range.start)},
       {"end", EscapeBytes(share.range.end)}});
}

Share ReadPart(const Part& part) {
  return ReadJson(part, "a part of the listing", [](const Json& json) {
    Share share{.options = OptionsFromJson(json.at("options")),
                .range = {BytesAt(json, "start"), BytesAt(json, "end")}};
    const Json& source = json.at("source");
    if (source.contains("files")) {
      share.source = LabelSourceFrom(source);
    } else if (source.contains("records")) {
      share.source = RecordSourceFrom(source);
    } else {
      share.source = FolderSourceFrom(source);
    }
    return share;
  });
}

}  // namespace shardline::source
