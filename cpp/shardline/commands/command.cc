#include "shardline/commands/command.h"

#include <algorithm>

#include "shardline/commands/commands.h"
#include "shardline/commands/suggestions.h"
#include "shardline/run/plan.h"
#include "shardline/storage/paths/path.h"

namespace shardline::commands {
namespace {

Json DeclarationsOf(const options::OptionList& list) {
  Json declared = Json::array();
  for (const options::Option& option : list.all()) {
    Json& entry = declared.emplace_back(Json{{"key", option.key},
                                             {"type", option.python_type},
                                             {"help", option.help},
                                             {"positional", option.positional},
                                             {"stored_key", option.stored_key},
                                             {"value", option.write()}});
    if (option.former) entry["former"] = *option.former;
  }
  return declared;
}

}  // namespace

Json Describe(const Context& context, std::string_view command, const Json& sections) {
  constexpr int kJobVersion = 2;
  Json description = {{"version", kJobVersion}, {"command", command}, {"json", context.json}};
  description.update(sections);
  return description;
}

std::string JobPath(const std::string& path) { return EscapeBytes(storage::Canonical(path)); }

Command::Command() {
  options_.Add("json", json_, "Print the result as one JSON object").python_type.clear();
  options_.Add("config", config_, options::TypedPath("FILE"), "Take options from a TOML file");
}

void Command::AddThreads(int& threads) {
  options_.Add("threads", threads, options::WholeNumber(0, 1 << 16),
               "How many threads to use (default: one for each core)");
}

const std::vector<CommandInfo>& Commands() {
  static const std::vector<CommandInfo> commands = {
      RunInfo(),    PredictInfo(), DemoInfo(),     PackInfo(),    InspectInfo(), AuditInfo(),
      VerifyInfo(), TrainInfo(),   EvaluateInfo(), CompareInfo(), AcceptInfo(),  ExportInfo(),
      EmbedInfo(),  AdviseInfo(),  SubmitInfo(),   StatusInfo(),  CancelInfo()};
  return commands;
}

const CommandInfo* FindCommand(std::string_view name) {
  const auto found = std::ranges::find(Commands(), name, &CommandInfo::name);
  return found == Commands().end() ? nullptr : &*found;
}

bool WantsJson(const Json& arguments) {
  bool wanted = false;
  options::OptionList list;
  list.Add("json", wanted, "");
  list.Read({{"json", arguments.value("json", Json())}}, "");
  return wanted;
}

Outcome Run(const CommandInfo& command, const Json& arguments, storage::Storage& storage,
            Progress& progress, const Json& facts) {
  const std::unique_ptr<Command> made = command.make();
  made->options().Read(arguments, command.name);
  const Json typed = TypedCommand(command.name, made->options());
  try {
    return made->Run({storage, progress, WantsJson(arguments), typed, arguments, facts});
  } catch (const Error& error) {
    Suggestions suggestions = error.suggestions();
    if (suggestions.empty()) throw;
    const std::string commands = SpellOut(typed, suggestions);
    if (commands.empty()) throw error.With({});
    throw Error(error.kind(), "{}\n{}", error.what(), commands).With(suggestions);
  }
}

Json Declarations() {
  Json commands = Json::object();
  for (const CommandInfo& command : Commands()) {
    commands[std::string(command.name)] = DeclarationsOf(command.make()->options());
  }
  run::TrainOptions training = run::WithRecipe({}, "");
  run::Runtime runtime;
  return {{"commands", commands},
          {"options", DeclarationsOf(options::ListOf(training))},
          {"runtime", DeclarationsOf(options::ListOf(runtime))}};
}

}  // namespace shardline::commands
