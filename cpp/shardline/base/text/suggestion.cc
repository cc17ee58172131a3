#include "shardline/base/text/suggestion.h"

#include <fmt/format.h>

#include "shardline/base/json/json.h"
#include "shardline/base/text/text.h"

namespace shardline {

std::vector<std::string> ValuesOf(const std::string& key, const std::string& value) {
  if (key != "ignore") return {value};
  const std::vector<std::string_view> lines = SplitText(value, '\n');
  return {lines.begin(), lines.end()};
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
