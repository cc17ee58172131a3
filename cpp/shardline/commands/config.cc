#include "shardline/commands/config.h"

#include <toml++/toml.h>

#include <algorithm>

#include "shardline/base/text/spelling.h"

namespace shardline::commands {
namespace {

toml::table ReadConfig(storage::Storage& storage, const std::string& path) {
  const auto text = options::ReadSmallFile(storage, path);
  if (!text) throw Error(ErrorKind::kUsage, "--config {}: no such file", Printable(path));
  try {
    return toml::parse(*text);
  } catch (const toml::parse_error& error) {
    throw Error(ErrorKind::kUsage, "{} line {} is not valid TOML: {}", Printable(path),
                error.source().begin.line, error.description());
  }
}

Json ArgumentOf(const toml::node& node) {
  if (const auto* text = node.as_string()) return EscapeBytes(text->get());
  if (const auto* number = node.as_integer()) return number->get();
  if (const auto* number = node.as_floating_point()) return fmt::format("{}", number->get());
  if (const auto* truth = node.as_boolean()) return truth->get();
  Json items = Json::array();
  if (const auto* table = node.as_table()) {
    items = Json::object();
    for (const auto& [key, value] : *table) items[EscapeBytes(key.str())] = ArgumentOf(value);
  } else if (const auto* array = node.as_array()) {
    for (const toml::node& value : *array) items.push_back(ArgumentOf(value));
  }
  return items;
}

bool HasFlag(const options::OptionList& list, std::string_view key) {
  const options::Option* option = list.Find(key);
  return option != nullptr && !option->positional;
}

// A flag that may be repeated keeps its earlier values.
void SetArgument(const options::OptionList& list, const std::string& key, const Json& value,
                 Json& arguments) {
  const bool adds = arguments.contains(key) && list.Find(key)->repeats;
  arguments[key] = adds ? Json::array({arguments[key], value}) : value;
}

void AddSettings(const toml::table& table, const options::OptionList& list, const std::string& path,
                 Json& arguments) {
  for (const auto& [name, value] : table) {
    if (value.is_table() && FindCommand(name.str()) != nullptr) continue;
    const std::string key = options::KeyOf(name.str());
    const auto takes = [&](const CommandInfo& other) {
      return HasFlag(other.make()->options(), key);
    };
    if (HasFlag(list, key)) {
      SetArgument(list, key, ArgumentOf(value), arguments);
    } else if (std::ranges::none_of(Commands(), takes)) {
      const std::string flag = options::FlagOf(key);
      throw Error(ErrorKind::kUsage, "{} line {}: no command has the flag {}{}", Printable(path),
                  name.source().begin.line, Printable(flag), DidYouMean(list.Flags(), flag));
    }
  }
}

// Later ones win.
std::vector<std::string_view> TablesFor(std::string_view command, const Json& arguments) {
  // Vertex AI reaches only buckets, so one file can serve a run in the cloud and a run on disk.
  const bool names_bucket = std::ranges::any_of(arguments, [](const Json& argument) {
    return argument.is_string() && argument.get<std::string>().starts_with("gs://");
  });
  if (command == "run" && names_bucket) return {"pack", "train", "submit", command};
  if (command == "run" || command == "demo") return {"pack", "train", command};
  if (command == "submit" || command == "advise") return {"train", command};
  return {command};
}

}  // namespace

Json WithConfig(storage::Storage& storage, const CommandInfo& command, const Json& arguments) {
  const Json named = arguments.value("config", Json());
  if (named.is_null()) return arguments;
  if (!named.is_string()) throw Error(ErrorKind::kUsage, "--config must be one file's path");
  const std::string path = UnescapeBytes(named.get<std::string>());
  const toml::table config = ReadConfig(storage, path);

  const std::unique_ptr<Command> made = command.make();
  const options::OptionList& list = made->options();
  Json merged = Json::object();
  AddSettings(config, list, path, merged);
  for (const std::string_view name : TablesFor(command.name, arguments)) {
    toml::table table = config[name].is_table() ? *config[name].as_table() : toml::table();
    // To `run`, this limit would mean another thing: the time that training may take.
    if (name == "pack" && command.name != name) {
      for (const char* key : {"time_limit", "time-limit"}) table.erase(key);
    }
    AddSettings(table, list, path, merged);
  }
  for (const auto& item : arguments.items()) {
    if (!item.value().is_null()) SetArgument(list, item.key(), item.value(), merged);
  }
  return merged;
}

}  // namespace shardline::commands
