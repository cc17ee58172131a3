#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "shardline/base/text/text.h"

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
inline std::vector<std::string> ValuesOf(const std::string& key, const std::string& value) {
  if (key != "ignore") return {value};
  const std::vector<std::string_view> lines = SplitText(value, '\n');
  return {lines.begin(), lines.end()};
}

using Suggestions = std::vector<Suggestion>;

inline constexpr std::size_t kMostSuggestions = 3;

enum class ErrorKind : std::uint8_t {
  kUsage,          // The caller asked for something that makes no sense.
  kData,           // A dataset, label file or source is malformed, or conflicts with the request.
  kNotFound,       // No such object.
  kAlreadyExists,  // A create-only write found other content in its place.
  kChanged,        // The object is no longer the version asked for.
  kPermission,     // Access was denied.
  kTransient,      // A failure that may pass; see storage/retry.h.
  kIo,             // Any other storage failure, such as a full disk or retries used up.
  kEnvironment,    // The machine lacks something, such as a codec.
  kCancelled,      // The caller asked us to stop.
};

// The engine's failures. A message names the object, the cause and what to do.
class Error : public std::runtime_error {
 public:
  template <typename... Args>
  Error(ErrorKind kind, fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)), kind_(kind) {}

  ErrorKind kind() const { return kind_; }

  // The same error, with these ways forward.
  Error With(Suggestions suggestions) const {
    Error error = *this;
    error.suggestions_ = std::make_shared<const Suggestions>(std::move(suggestions));
    return error;
  }
  // Whether another reading of the source may mend it, even if none is named.
  bool invites_suggestions() const { return suggestions_ != nullptr; }
  Suggestions suggestions() const { return suggestions_ ? *suggestions_ : Suggestions(); }

 private:
  ErrorKind kind_;
  std::shared_ptr<const Suggestions> suggestions_;  // Shared, so that a copy cannot throw.
};

// The text for an errno value.
inline std::string ErrnoText(int code) { return std::generic_category().message(code); }

}  // namespace shardline
