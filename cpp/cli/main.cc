// The program: from flags to a command, and from its outcome to text and an exit status.

#include <fmt/format.h>
#include <unistd.h>
#include <CLI/CLI.hpp>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <exception>
#include <sstream>
#include <utility>

#include "cli/help.h"
#include "shardline/base/console_progress.h"
#include "shardline/base/text/spelling.h"
#include "shardline/base/version.h"
#include "shardline/commands/config.h"
#include "shardline/storage/open.h"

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

// Adds the command, with a flag for each option that it declares. Parsing puts what was typed
// into `arguments`, unchecked.
void AddCommand(CLI::App& program, const commands::CommandInfo& command, Json& arguments) {
  CLI::App& app = *program.add_subcommand(std::string(command.name));
  const CLI::Option* const all = app.set_help_all_flag("--help-all");
  app.formatter_fn([&command, all](auto&&...) { return CommandHelp(command, all->count() > 0); });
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

// Names the first command or flag in `words` that does not exist, and what was likely meant.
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
  flags.insert(flags.end(), {"--help", "--help-all"});
  for (const std::string& word : words) {
    if (word == "--") break;
    const std::string flag = word.substr(0, word.find('='));
    if (!flag.starts_with("--") || std::ranges::count(flags, flag) > 0) continue;
    const std::string hint = DidYouMean(flags, flag);
    return fmt::format("{} has no flag {}{}", first, Printable(flag),
                       hint.empty() ? ". See --help-all" : hint);
  }
  return std::nullopt;
}

std::atomic<const char*> interrupt_message = "";

void SayAndDie(int signal) {
  const char* const message = interrupt_message;
  [[maybe_unused]] const auto written = write(STDERR_FILENO, message, std::strlen(message));
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

// From now on Ctrl-C prints `message`, which must be a literal, and ends the program at once.
// Every command survives being killed at any moment, so there is nothing to clean up first.
void SayOnInterrupt(const char* message) {
  interrupt_message = message;
  std::signal(SIGINT, SayAndDie);
}

constexpr int kFailed = 1;
constexpr int kWrongUsage = 2;

bool TryToPrint(const std::string& text) {
  return std::fwrite(text.data(), 1, text.size(), stdout) == text.size() &&
         std::fflush(stdout) == 0;
}

void PrintResult(const std::string& text) {
  if (TryToPrint(text)) return;
  throw Error(ErrorKind::kIo, "cannot write the result to standard output: {}", ErrnoText(errno));
}

int Fail(const std::string& message, int status, bool as_json = false,
         const Suggestions& suggestions = {}) {
  std::fprintf(stderr, "error: %s\n", message.c_str());
  Json failure = {{"error", message}};
  AddSuggestions(failure, suggestions);
  if (as_json) TryToPrint(PrettyJson(failure));
  return status;
}

// `python -m` would put the working directory first on the path, where someone else's random.py
// may lie. A program that was installed without Python may reach one that lacks the package.
constexpr const char* kRunJob = R"(
import sys
sys.path[:] = filter(None, sys.path)
import importlib.util, runpy
if not getattr(importlib.util.find_spec("shardline"), "origin", None):
    sys.exit(f"error: this command needs Shardline's Python package, which {sys.executable} lacks. "
             'In the source folder, run: pip install ".[train]". SHARDLINE_PYTHON picks another Python')
runpy.run_module("shardline.job", run_name="__main__", alter_sys=True)
)";

// Becomes a Python that runs `shardline.job`, so signals and the exit status are Python's.
[[noreturn]] void HandToPython(const Json& description) {
  const std::string python = Environment("SHARDLINE_PYTHON").value_or("python3");
  std::string argument = CompactJson(description);

  // Linux caps one argument at 128 KiB, which a long list of images passes.
  constexpr std::size_t kLongestArgument = 100'000;
  if (argument.size() > kLongestArgument) {
    std::FILE* file = std::tmpfile();
    if (file == nullptr || std::fputs(argument.c_str(), file) < 0 || std::fflush(file) != 0) {
      throw Error(ErrorKind::kIo, "cannot write a temporary file: {}", ErrnoText(errno));
    }
    argument = fmt::format("/proc/self/fd/{}", fileno(file));
  }

  std::fflush(nullptr);
  execlp(python.c_str(), python.c_str(), "-c", kRunJob, argument.c_str(), nullptr);
  throw Error(ErrorKind::kEnvironment,
              "cannot start {}: {}. This command needs Python with the shardline package; "
              "set SHARDLINE_PYTHON to that interpreter",
              python, ErrnoText(errno));
}

int RunCommand(const commands::CommandInfo& command, const Json& arguments, bool as_json) {
  if (const Json payer = arguments.value("billing_project", Json()); payer.is_string()) {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): no thread runs yet.
    setenv("SHARDLINE_BILLING_PROJECT", payer.get<std::string>().c_str(), 1);
  }
  if (command.name == "pack" || command.name == "run" || command.name == "demo") {
    SayOnInterrupt("\nInterrupted. Finished shards are kept: run the same command to resume.\n");
  }
  const commands::Outcome outcome = [&] {
    ConsoleProgress progress;
    return commands::Run(command, arguments, *storage::Open(), progress);
  }();
  if (outcome.job) HandToPython(*outcome.job);
  PrintResult(as_json ? PrettyJson(outcome.json) : outcome.text);
  return outcome.failure.empty() ? 0 : Fail(outcome.failure, kFailed);
}

int Main(const std::vector<std::string>& words) {
  CLI::App program("", "shardline");
  program.set_version_flag("--version", fmt::format("shardline {}", Version()));
  program.formatter_fn([](auto&&...) { return ProgramHelp(); });
  program.require_subcommand(1);
  Json arguments = Json::object();
  for (const commands::CommandInfo& command : commands::Commands())
    AddCommand(program, command, arguments);
  if (words.empty()) {
    fmt::print(stderr, "{}", ProgramHelp());
    return kWrongUsage;
  }

  SayOnInterrupt("\nInterrupted. Run the same command to start again.\n");
  std::signal(SIGXFSZ, SIG_IGN);  // A file-size limit then fails the write, with a message.
  bool as_json = std::ranges::count(words, "--json") > 0;  // A failure may come before parsing.
  try {
    try {
      program.parse(std::vector(words.rbegin(), words.rend()));  // CLI11 takes them from the back.
    } catch (const CLI::Success& request) {                      // --help or --version
      std::ostringstream text;
      program.exit(request, text);
      PrintResult(text.str());
      return 0;
    }
    const commands::CommandInfo& command =
        *commands::FindCommand(program.get_subcommands()[0]->get_name());
    arguments = commands::WithConfig(*storage::Open(), command, arguments);
    as_json = commands::WantsJson(arguments);
    return RunCommand(command, arguments, as_json);
  } catch (const CLI::ParseError& error) {
    const std::string cause = fmt::format("{}. See --help", error.what());
    return Fail(FindTypo(words).value_or(cause), kWrongUsage, as_json);
  } catch (const Error& error) {
    return Fail(error.what(), error.kind() == ErrorKind::kUsage ? kWrongUsage : kFailed, as_json,
                error.suggestions());
  }
}

}  // namespace
}  // namespace shardline::cli

int main(int argc, char** argv) {
  try {
    return shardline::cli::Main({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return shardline::cli::kFailed;
  }
}
