#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <exception>
#include <sstream>

#include "cli/flags.h"
#include "cli/help.h"
#include "cli/python_job.h"
#include "shardline/base/console_progress.h"
#include "shardline/base/version.h"
#include "shardline/commands/config.h"
#include "shardline/storage/open.h"

namespace shardline::cli {
namespace {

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
