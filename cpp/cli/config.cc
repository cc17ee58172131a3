#include "cli/config.h"

#include <toml++/toml.h>

#include <algorithm>
#include <optional>

#include "cli/slips.h"
#include "shardline/base/error.h"
#include "shardline/base/text.h"
#include "shardline/storage/objects.h"
#include "shardline/storage/open.h"

namespace shardline::cli {
namespace {

std::optional<std::string> ConfigPath(const std::vector<std::string>& arguments) {
  constexpr std::string_view kJoined = "--config=";
  std::optional<std::string> path;
  for (std::size_t i = 0; i < arguments.size() && arguments[i] != "--"; ++i) {
    if (arguments[i] == "--config" && i + 1 < arguments.size()) path = arguments[++i];
    if (arguments[i].starts_with(kJoined)) path = arguments[i].substr(kJoined.size());
  }
  return path;
}

toml::table ReadConfig(const std::string& path) {
  const auto text = storage::ReadIfPresent(*storage::Open(), path);
  if (!text) throw Error(ErrorKind::kUsage, "--config {}: no such file", Printable(path));
  try {
    return toml::parse(*text);
  } catch (const toml::parse_error& error) {
    throw Error(ErrorKind::kUsage, "{} line {} is not valid TOML: {}", Printable(path),
                error.source().begin.line, error.description());
  }
}

// As it would be typed. A table becomes a=1,b=2.
std::string FlagValue(const toml::node& node) {
  if (const auto* text = node.as_string()) return text->get();
  if (const auto* number = node.as_integer()) return std::to_string(number->get());
  if (const auto* number = node.as_floating_point()) return fmt::format("{}", number->get());
  if (const auto* truth = node.as_boolean()) return truth->get() ? "true" : "false";
  std::string joined;
  const auto add = [&](const std::string& item) { joined += (joined.empty() ? "" : ",") + item; };
  if (const auto* table = node.as_table()) {
    for (const auto& [key, value] : *table) add(fmt::format("{}={}", key.str(), FlagValue(value)));
  } else if (const auto* array = node.as_array()) {
    for (const toml::node& value : *array) add(FlagValue(value));
  }
  return joined;
}

CLI::App* FindCommand(CLI::App& program, std::string_view name) {
  const auto found =
      program.get_subcommands([&](CLI::App* each) { return each->get_name() == name; });
  return found.empty() ? nullptr : found.front();
}

void AddSettings(const toml::table& table, CLI::App& program, const CLI::App& command,
                 const std::string& path, std::vector<std::string>& flags) {
  for (const auto& [key, value] : table) {
    if (value.is_table() && FindCommand(program, key.str()) != nullptr) continue;
    std::string flag = fmt::format("--{}", key.str());
    std::ranges::replace(flag, '_', '-');
    const auto takes = [&](const CLI::App* app) {
      return app->get_option_no_throw(flag) != nullptr;
    };
    if (takes(&command)) {
      flags.push_back(flag + "=" + FlagValue(value));
    } else if (std::as_const(program).get_subcommands(takes).empty()) {
      throw Error(ErrorKind::kUsage, "{} line {}: no command has the flag {}{}", Printable(path),
                  key.source().begin.line, Printable(flag), SuggestFlag(command, flag));
    }
  }
}

// Later ones win.
std::vector<std::string> TablesFor(const std::string& command,
                                   const std::vector<std::string>& arguments) {
  // Vertex AI reaches only buckets, so one file can serve a run in the cloud and a run on disk.
  const bool names_bucket = std::ranges::any_of(
      arguments, [](const std::string& argument) { return argument.starts_with("gs://"); });
  if (command == "run" && names_bucket) return {"pack", "train", "submit", command};
  if (command == "run" || command == "demo") return {"pack", "train", command};
  if (command == "submit" || command == "advise") return {"train", command};
  return {command};
}

}  // namespace

std::vector<std::string> ExpandConfig(CLI::App& program, std::vector<std::string> arguments) {
  const std::optional<std::string> path = ConfigPath(arguments);
  const CLI::App* command = path ? FindCommand(program, arguments.front()) : nullptr;
  if (command == nullptr) return arguments;

  const toml::table config = ReadConfig(*path);
  std::vector<std::string> flags;
  AddSettings(config, program, *command, *path, flags);
  for (const std::string& name : TablesFor(command->get_name(), arguments)) {
    if (const auto* table = config[name].as_table()) {
      AddSettings(*table, program, *command, *path, flags);
    }
  }
  arguments.insert(arguments.begin() + 1, flags.begin(), flags.end());
  return arguments;
}

}  // namespace shardline::cli
