#include "shardline/base/text/suggestion.h"

#include "shardline/base/json/json.h"
#include "shardline/base/text/text.h"

namespace shardline {

Json SuggestionsToJson(const Suggestions& suggestions) {
  Json list = Json::array();
  for (const Suggestion& suggestion : suggestions) {
    Json options = Json::object();
    for (const auto& [key, value] : suggestion.options) options[key] = EscapeBytes(value);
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
      suggestion.options[option.key()] = UnescapeBytes(option.value().get<std::string>());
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
