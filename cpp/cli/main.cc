#include <algorithm>
#include <cstdio>
#include <exception>

#include "cli/command.h"
#include "cli/config.h"
#include "cli/interrupt.h"
#include "cli/slips.h"
#include "shardline/base/version.h"

namespace shardline::cli {
namespace {

constexpr int kFailed = 1;
constexpr int kWrongUsage = 2;

int Main(int argc, char** argv) {
  CLI::App program("From labelled images to a trained TensorFlow classifier.", "shardline");
  program.set_version_flag("--version", fmt::format("shardline {}", Version()));
  program.footer("Example:\n  shardline run photos/ out/\n  shardline COMMAND --help");
  program.require_subcommand(1);
  AddPack(program);
  AddVerify(program);
  AddInspect(program);
  AddAudit(program);
  AddAdvise(program);
  AddTrain(program);
  AddEvaluate(program);
  AddPredict(program);
  AddRun(program);
  AddDemo(program);
  AddSubmit(program);
  AddStatus(program);
  AddCancel(program);

  const std::vector<std::string> arguments(argv + 1, argv + argc);
  if (arguments.empty()) {
    fmt::print(stderr, "{}", program.help());
    return kWrongUsage;
  }
  SayOnInterrupt("\nInterrupted. Run the same command to start again.\n");
  // A failure may come before the flag has been parsed.
  const bool json_typed = std::ranges::count(arguments, "--json") > 0;
  const auto fail = [&](const std::string& message, int status) {
    PrintFailure(message, json_typed || WantsJson());
    return status;
  };
  try {
    std::vector<std::string> expanded = ExpandConfig(program, arguments);
    std::ranges::reverse(expanded);  // CLI11 takes them from the back.
    program.parse(expanded);
    return 0;
  } catch (const CLI::Success& request) {
    return program.exit(request);  // --help or --version
  } catch (const CLI::ParseError& error) {
    const std::string cause = fmt::format("{}. See --help", error.what());
    return fail(FindSlip(program, arguments).value_or(cause), kWrongUsage);
  } catch (const Error& error) {
    return fail(error.what(), error.kind() == ErrorKind::kUsage ? kWrongUsage : kFailed);
  }
}

}  // namespace
}  // namespace shardline::cli

int main(int argc, char** argv) {
  try {
    return shardline::cli::Main(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return shardline::cli::kFailed;
  }
}
