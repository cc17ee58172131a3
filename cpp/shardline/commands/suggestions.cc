#include "shardline/commands/suggestions.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <set>
#include <vector>

#include "shardline/base/json/json.h"
#include "shardline/source/labels/python_rows.h"
#include "shardline/source/options.h"

namespace shardline::commands {
namespace {

void AddFlag(std::vector<std::string>& words, const std::string& key, const std::string& value,
             bool is_switch) {
  const std::string flag = options::FlagOf(key);
  if (is_switch && value == "true") {
    words.push_back(flag);
  } else if (is_switch || value.starts_with('-')) {
    words.push_back(fmt::format("{}={}", flag, value));
  } else if (!value.empty()) {
    words.insert(words.end(), {flag, value});
  }
}

std::vector<std::string> ArgumentsWith(const Json& typed,
                                       const std::map<std::string, std::string>& changes) {
  std::vector<std::string> words = {typed.at("command")};
  std::vector<std::string> flags;
  std::vector<std::string> for_beam;
  for (const Json& option : typed.at("options")) {
    const std::string key = option.at("key");
    std::vector<std::string> values = NamesFromJson(option.at("given"));
    if (const auto change = changes.find(key); change != changes.end()) {
      if (key != "ignore") values.clear();
      for (const std::string& value : ValuesOf(key, change->second)) {
        if (std::ranges::count(values, value) == 0) values.push_back(value);
      }
    }
    for (const std::string& value : values) {
      if (key == "beam_flags") {
        for_beam.push_back(value);
      } else if (option.at("kind") == "positional") {
        words.push_back(value.starts_with('-') ? "./" + value : value);
      } else {
        AddFlag(flags, key, value, option.at("kind") == "switch");
      }
    }
  }
  words.insert(words.end(), flags.begin(), flags.end());
  if (!for_beam.empty()) words.emplace_back("--");
  words.insert(words.end(), for_beam.begin(), for_beam.end());
  return words;
}

std::string AsShellWord(const std::string& word) {
  const auto is_plain = [](unsigned char c) {
    return c < 128 && (std::isalnum(c) != 0 ||
                       std::string_view("_-./:=@,+").find(c) != std::string_view::npos);
  };
  if (!word.empty() && std::ranges::all_of(word, is_plain)) return word;
  const bool printable = Printable(word) == word;
  std::string quoted = printable ? "'" : "$'";
  for (const char c : word) {
    if (printable) {
      quoted += c == '\'' ? std::string("'\\''") : std::string(1, c);
    } else {
      quoted +=
          is_plain(c) ? std::string(1, c) : fmt::format("\\x{:02x}", static_cast<unsigned char>(c));
    }
  }
  return quoted + "'";
}

std::string AsPythonCall(const std::map<std::string, std::string>& changes) {
  std::string call = "shardline.pack(...";
  for (const auto& [key, value] : changes) {
    Json values = Json::array();
    for (const std::string& each : ValuesOf(key, value)) values.push_back(Printable(each));
    call += fmt::format(
        ", {}={}", key,
        value == "true" ? "True" : CompactJson(values.size() == 1 ? values[0] : values));
  }
  return call + ")";
}

}  // namespace

std::string AsShellLine(const std::vector<std::string>& arguments) {
  std::string line = "shardline";
  for (const std::string& word : arguments) line += " " + AsShellWord(word);
  return line;
}

Json TypedCommand(std::string_view name, const options::OptionList& options) {
  Json typed = {{"command", name}, {"options", Json::array()}, {"rows", false}};
  for (const options::Option& option : options.all()) {
    if (option.key == "json" || option.key == "config") continue;
    const char* const kind = option.placeholder.empty() ? "switch" : "value";
    const auto add = [&](const std::string& key, const std::vector<std::string>& given) {
      typed["options"].push_back({{"key", key},
                                  {"kind", option.positional ? "positional" : kind},
                                  {"given", NamesToJson(given)}});
    };
    if (option.key != "source" || option.given.empty()) {
      add(option.key, option.given);
      continue;
    }
    // An entry for each SOURCE, as a suggestion may replace any one of them.
    for (std::size_t i = 0; i < option.given.size(); ++i)
      add(source::KeyOfSource(i), {option.given[i]});
    typed["rows"] = std::ranges::any_of(option.given, source::HoldsPythonRows);
  }
  return typed;
}

std::string SpellOut(const Json& typed, Suggestions& suggestions) {
  // Whoever made them, none repeats the command that was given, or another of them.
  std::set<std::vector<std::string>> seen = {ArgumentsWith(typed, {})};
  std::erase_if(suggestions, [&](const Suggestion& suggestion) {
    return !seen.insert(ArgumentsWith(typed, suggestion.options)).second;
  });
  if (suggestions.empty()) return {};
  std::string text = suggestions.size() == 1 ? "Try:" : "Try one of these:";
  for (Suggestion& suggestion : suggestions) {
    // `run` starts a new run by itself when the packing changes.
    if (typed.at("command") == "run" && suggestion.options.size() > 1)
      suggestion.options.erase("overwrite");
    if (!typed.at("rows")) suggestion.arguments = ArgumentsWith(typed, suggestion.options);
    text += fmt::format(
        "\n  {}\n      {}",
        typed.at("rows") ? AsPythonCall(suggestion.options) : AsShellLine(suggestion.arguments),
        suggestion.outcome);
  }
  return text;
}

}  // namespace shardline::commands
