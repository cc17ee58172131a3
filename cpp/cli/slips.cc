#include "cli/slips.h"

#include <fmt/format.h>

#include "shardline/base/spelling.h"

namespace shardline::cli {

std::string SuggestFlag(const CLI::App& command, std::string_view typed) {
  std::vector<std::string> flags;
  for (const CLI::Option* option : command.get_options()) {
    for (const std::string& name : option->get_lnames()) flags.push_back("--" + name);
  }
  return DidYouMean(flags, typed);
}

std::optional<std::string> FindSlip(const CLI::App& program,
                                    const std::vector<std::string>& arguments) {
  const std::string& first = arguments.front();
  const CLI::App* command = nullptr;
  std::vector<std::string> commands;
  for (const CLI::App* each : program.get_subcommands({})) {
    commands.push_back(each->get_name());
    if (each->get_name() == first) command = each;
  }
  if (command == nullptr) {
    return fmt::format("there is no command '{}'; start with one of {}{}", Printable(first),
                       fmt::join(commands, ", "), DidYouMean(commands, first));
  }
  for (const std::string& argument : arguments) {
    if (argument == "--") break;
    const std::string flag = argument.substr(0, argument.find('='));
    if (!flag.starts_with("--") || command->get_option_no_throw(flag) != nullptr) continue;
    const std::string hint = SuggestFlag(*command, flag);
    return fmt::format("{} has no flag {}{}", first, Printable(flag),
                       hint.empty() ? ". See --help" : hint);
  }
  return std::nullopt;
}

}  // namespace shardline::cli
