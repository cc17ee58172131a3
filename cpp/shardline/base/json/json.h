#pragma once

// Heavy to compile. Headers that only name the type include json_fwd.h.

#include <nlohmann/json.hpp>

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "shardline/base/error.h"
#include "shardline/base/json/json_fwd.h"
#include "shardline/base/text/text.h"

namespace shardline {

// Throws kData, naming `what`, for malformed or absurdly nested text.
Json ParseJson(std::string_view text, std::string_view what);

// One line, or indented and ending in a newline. Bytes that are not UTF-8 become U+FFFD, so
// paths and class names go through EscapeBytes first.
std::string CompactJson(const Json& value);
std::string PrettyJson(const Json& value);

// Paths or class names, through EscapeBytes and back.
inline std::string NameFromJson(const Json& name) { return UnescapeBytes(name.get<std::string>()); }
Json NamesToJson(const std::vector<std::string>& names);
std::vector<std::string> NamesFromJson(const Json& list);

// A map from such names, as a list of pairs: a Json object looks each key up one by one.
template <typename Value>
Json NamedValuesToJson(const std::map<std::string, Value>& values) {
  Json list = Json::array();
  for (const auto& [name, value] : values) list.push_back(Json::array({EscapeBytes(name), value}));
  return list;
}

template <typename Value>
std::map<std::string, Value> NamedValuesFromJson(const Json& list) {
  std::map<std::string, Value> values;
  for (const Json& pair : list) {
    values.emplace(NameFromJson(pair.at(0)), pair.at(1).get<Value>());
  }
  return values;
}

// Parses `text` and calls `read` on it. A missing key or wrong type is kData, naming `what`.
template <typename Read>
auto ReadJson(std::string_view text, std::string_view what, Read read) {
  try {
    return read(ParseJson(text, what));
  } catch (const Json::exception& error) {
    throw Error(ErrorKind::kData, "{} is malformed: {}", what, error.what());
  }
}

Json SuggestionsToJson(const Suggestions& suggestions);
Suggestions SuggestionsFromJson(const Json& json);

// Adds "suggestions" to a result or an error, if there are any, and "try" if they are spelt out.
void AddSuggestions(Json& result, const Suggestions& suggestions);

}  // namespace shardline
