#include <algorithm>
#include <cstdio>
#include <exception>

#include "cli/command.h"
#include "cli/config.h"
#include "shardline/base/version.h"

namespace shardline::cli {
namespace {

constexpr int kFailed = 1;
constexpr int kWrongUsage = 2;

int Report(const std::string& message, int status) {
  fmt::print(stderr, "error: {}\n", message);
  PrintFailure(message);
  return status;
}

int Main(int argc, char** argv) {
  CLI::App program("From labelled images to a trained TensorFlow classifier.", "shardline");
  program.set_version_flag("--version", fmt::format("shardline {}", Version()));
  program.require_subcommand(1);
  AddPack(program);
  AddVerify(program);
  AddInspect(program);
  AddTrain(program);
  AddEvaluate(program);
  AddPredict(program);
  AddRun(program);
  AddDemo(program);
  try {
    std::vector<std::string> arguments = ExpandConfig(program, {argv + 1, argv + argc});
    if (arguments.empty()) {
      fmt::print(stderr, "{}", program.help());
      return kWrongUsage;
    }
    std::ranges::reverse(arguments);  // CLI11 takes them from the back.
    program.parse(arguments);
    return 0;
  } catch (const CLI::ParseError& error) {
    return program.exit(error) == 0 ? 0 : kWrongUsage;
  } catch (const Error& error) {
    return Report(error.what(), error.kind() == ErrorKind::kUsage ? kWrongUsage : kFailed);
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
