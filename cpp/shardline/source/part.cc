#include "shardline/source/part.h"

#include <algorithm>

#include "shardline/base/text/text.h"
#include "shardline/source/selection/names.h"

namespace shardline::source {

// A line of JSON, and then the payload.
Part EncodePart(const PartContents& contents) {
  const Slice& slice = contents.slice;
  return CompactJson({{"kind", contents.kind},
                      {"options", OptionsToJson(contents.options)},
                      {"source", slice.source},
                      {"start", EscapeBytes(slice.range.start)},
                      {"end", EscapeBytes(slice.range.end)},
                      {"prefix", EscapeBytes(contents.prefix)},
                      {"rest_to_train", contents.rest_to_train},
                      {"job", contents.job}})
      .append("\n")
      .append(slice.payload);
}

PartContents DecodePart(const Part& part) {
  const std::string_view line = std::string_view(part).substr(0, part.find('\n'));
  return ReadJson(line, "a part of the listing", [&](const Json& json) {
    return PartContents{
        .kind = json.at("kind"),
        .options = OptionsFromJson(json.at("options")),
        .slice = {.source = json.at("source"),
                  .range = {BytesFromJson(json.at("start")), BytesFromJson(json.at("end"))},
                  .payload = part.substr(std::min(line.size() + 1, part.size()))},
        .prefix = BytesFromJson(json.at("prefix")),
        .rest_to_train = json.at("rest_to_train"),
        .job = json.at("job")};
  });
}

std::string BytesFromJson(const Json& json) { return UnescapeBytes(json.get<std::string>()); }

Json SplitToJson(std::optional<dataset::Split> split) {
  return split ? dataset::SplitName(*split) : "";
}

std::optional<dataset::Split> SplitFromJson(const Json& json) {
  return SplitCalled(json.get<std::string>());
}

Json ObjectToJson(const storage::ObjectInfo& object) {
  return {{"path", EscapeBytes(object.path)},
          {"size", object.size},
          {"version", EscapeBytes(object.version)}};
}

storage::ObjectInfo ObjectFromJson(const Json& json) {
  return {BytesFromJson(json.at("path")), json.at("size"), BytesFromJson(json.at("version"))};
}

}  // namespace shardline::source
