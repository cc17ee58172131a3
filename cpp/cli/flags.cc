#include "cli/flags.h"

#include <string>
#include <vector>

#include "cli/help.h"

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

}  // namespace

void AddCommand(CLI::App& program, const job::CommandInfo& command, Json& arguments) {
  CLI::App& app = *program.add_subcommand(std::string(command.name));
  app.formatter_fn([&command](auto&&...) { return CommandHelp(command); });
  app.option_defaults()->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  const std::unique_ptr<job::Command> declared = command.make();
  for (const options::Option& option : declared->options().all()) {
    // A required flag may still come from --config.
    AddFlag(app, option, arguments)->required(option.positional && option.required);
  }
}

}  // namespace shardline::cli
