#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "shardline/base/json/json_fwd.h"

namespace shardline {

// Another way to run the command, offered with an error or a warning.
struct Suggestion {
  // Options by key, as they would be typed. A switch is "true", and "" takes an option away.
  // "ignore" adds to those that were given, and has a pattern on each line.
  std::map<std::string, std::string> options = {};
  std::string outcome = {};                 // What that would give, in a few words.
  std::vector<std::string> arguments = {};  // The whole command, once the job has spelt it out.

  bool operator==(const Suggestion&) const = default;
};

inline Suggestion Giving(std::string key, std::string value, std::string outcome = {}) {
  Suggestion suggestion{.outcome = std::move(outcome)};
  suggestion.options.emplace(std::move(key), std::move(value));
  return suggestion;
}

// Each value that one of a suggestion's options holds.
std::vector<std::string> ValuesOf(const std::string& key, const std::string& value);

using Suggestions = std::vector<Suggestion>;

inline constexpr std::size_t kMostSuggestions = 3;

Json SuggestionsToJson(const Suggestions& suggestions);
Suggestions SuggestionsFromJson(const Json& json);

// Adds "suggestions" to a result or an error, if there are any, and "try" if they are spelt out.
void AddSuggestions(Json& result, const Suggestions& suggestions);

}  // namespace shardline
