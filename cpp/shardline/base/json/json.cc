#include "shardline/base/json/json.h"

#include <fmt/format.h>

#include "shardline/base/error.h"
#include "shardline/base/text/text.h"

namespace shardline {

Json ParseJson(std::string_view text, std::string_view what) {
  // Copying, comparing and printing a value all recurse.
  constexpr int kDeepestNesting = 64;
  int depth = 0;
  bool in_string = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') {
      in_string = !in_string;
    } else if (in_string) {
      i += c == '\\' ? 1 : 0;
    } else if (c == ']' || c == '}') {
      --depth;
    } else if ((c == '[' || c == '{') && ++depth > kDeepestNesting) {
      throw Error(ErrorKind::kData, "{} is nested over {} deep", what, kDeepestNesting);
    }
  }
  try {
    return Json::parse(text);
  } catch (const Json::exception& error) {
    throw Error(ErrorKind::kData, "{} is not valid JSON: {}", what, Printable(error.what()));
  }
}

std::string CompactJson(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string PrettyJson(const Json& value) {
  return value.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

Json NamesToJson(const std::vector<std::string>& names) {
  Json list = Json::array();
  for (const std::string& name : names) list.push_back(EscapeBytes(name));
  return list;
}

std::vector<std::string> NamesFromJson(const Json& list) {
  auto names = list.get<std::vector<std::string>>();
  for (std::string& name : names) name = UnescapeBytes(name);
  return names;
}

Json SuggestionsToJson(const Suggestions& suggestions) {
  Json list = Json::array();
  for (const Suggestion& suggestion : suggestions) {
    Json options = Json::object();
    for (const auto& [key, value] : suggestion.options) {
      const std::vector<std::string> values = ValuesOf(key, value);
      options[key] = values.size() == 1 ? Json(EscapeBytes(value)) : NamesToJson(values);
    }
    list.push_back({{"options", options}, {"outcome", suggestion.outcome}});
  }
  return list;
}

Suggestions SuggestionsFromJson(const Json& json) {
  Suggestions suggestions;
  for (const Json& each : json) {
    Suggestion& suggestion = suggestions.emplace_back();
    suggestion.outcome = each.at("outcome");
    for (const auto& option : each.at("options").items()) {
      const Json& value = option.value();
      const std::vector<std::string> values =
          NamesFromJson(value.is_array() ? value : Json::array({value}));
      suggestion.options[option.key()] = fmt::format("{}", fmt::join(values, "\n"));
    }
  }
  return suggestions;
}

void AddSuggestions(Json& result, const Suggestions& suggestions) {
  if (suggestions.empty()) return;
  result["suggestions"] = SuggestionsToJson(suggestions);
  for (const Suggestion& suggestion : suggestions) {
    if (!suggestion.arguments.empty()) result["try"].push_back(NamesToJson(suggestion.arguments));
  }
}

}  // namespace shardline
