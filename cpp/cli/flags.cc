#include "cli/flags.h"

#include <fmt/format.h>

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "cli/help.h"
#include "shardline/base/text/spelling.h"
#include "shardline/commands/command.h"

namespace shardline::cli {
namespace {

CLI::Option* AddFlag(CLI::App& command, const options::Option& option, Json& arguments) {
  std::string name = option.Name();
  if (option.letter != 0) name += fmt::format(",-{}", option.letter);
  const auto argument = [&arguments, key = option.key]() -> Json& { return arguments[key]; };
  if (option.repeats) {
    const auto store = [=](const std::vector<std::string>& texts) {
      argument() = NamesToJson(texts);
    };
    return command.add_option_function<std::vector<std::string>>(name, store)
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
        ->allow_extra_args(option.positional);
  }
  if (option.placeholder.empty()) {
    const auto store = [=](std::int64_t count) { argument() = count > 0; };
    return command.add_flag_function(name, store);
  }
  const auto store = [=](const std::string& text) { argument() = EscapeBytes(text); };
  return command.add_option_function<std::string>(name, store);
}

// CLI11 fills positionals from the left, so of `SOURCE... DATASET [BEAM_FLAGS...]` it puts all but
// two paths among Beam's flags. A word that follows a flag stays there to be refused, as it is
// likelier a second value for that flag than a place to write to.
void TakeMoreSources(const CLI::App& app, const std::string& destination, Json& arguments) {
  const std::vector<CLI::Option*>& order = app.parse_order();
  const auto is_positional = [](const CLI::Option* option) { return option->get_positional(); };
  const auto first = std::ranges::find_if(order, is_positional);
  const std::ptrdiff_t together = std::find_if_not(first, order.end(), is_positional) - first;
  for (std::ptrdiff_t taken = 2; taken < together; ++taken) {
    Json& rest = arguments["beam_flags"];
    if (rest.at(0).get<std::string>().starts_with('-')) return;
    if (taken == 2) arguments["source"] = Json::array({Json(arguments["source"])});
    arguments["source"].push_back(std::exchange(arguments[destination], rest.at(0)));
    rest.erase(0);
  }
}

}  // namespace

void AddCommand(CLI::App& program, const commands::CommandInfo& command, Json& arguments) {
  CLI::App& app = *program.add_subcommand(std::string(command.name));
  app.formatter_fn([&command](auto&&...) { return CommandHelp(command); });
  app.option_defaults()->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  const std::unique_ptr<commands::Command> declared = command.make();
  options::OptionList& list = declared->options();
  if (list.Find("source") != nullptr && list.Find("beam_flags") != nullptr) {
    list.At("source").repeats = false;
    const std::string destination = list.Find("output") != nullptr ? "output" : "dataset";
    app.callback([&app, destination, &arguments] { TakeMoreSources(app, destination, arguments); });
  }
  for (const options::Option& option : list.all()) {
    // A required flag may still come from --config.
    AddFlag(app, option, arguments)->required(option.positional && option.required);
  }
  // CLI11 reads on after -- only while some positional is empty, and this one always is.
  if (list.Find("beam_flags") != nullptr) app.add_option("UNUSED");
}

std::optional<std::string> FindTypo(const std::vector<std::string>& words) {
  const std::string& first = words.front();
  const commands::CommandInfo* command = commands::FindCommand(first);
  if (command == nullptr) {
    std::vector<std::string> names;
    for (const commands::CommandInfo& each : commands::Commands()) names.emplace_back(each.name);
    return fmt::format("there is no command '{}'; start with one of {}{}", Printable(first),
                       fmt::join(names, ", "), DidYouMean(names, first));
  }
  std::vector<std::string> flags = command->make()->options().Flags();
  flags.emplace_back("--help");
  for (const std::string& word : words) {
    if (word == "--") break;
    const std::string flag = word.substr(0, word.find('='));
    if (!flag.starts_with("--") || std::ranges::count(flags, flag) > 0) continue;
    const std::string hint = DidYouMean(flags, flag);
    return fmt::format("{} has no flag {}{}", first, Printable(flag),
                       hint.empty() ? ". See --help" : hint);
  }
  return std::nullopt;
}

}  // namespace shardline::cli
