#include "cli/command.h"

#include <cstdio>
#include <utility>

namespace shardline::cli {
namespace {

bool wants_json = false;
bool result_printed = false;

}  // namespace

CLI::App& AddCommand(CLI::App& program, const std::string& name, const std::string& summary,
                     const std::string& example, std::function<void()> run) {
  CLI::App& command = *program.add_subcommand(name, summary);
  command.footer("Example:\n  " + example);
  command.callback(std::move(run));
  command.option_defaults()->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  command.add_flag("--json", wants_json, "Print the result as one JSON object");
  // ExpandConfig has read the file by the time the flags are parsed.
  command.add_option("--config", "Take flags from a TOML file")->type_name("FILE");
  return command;
}

bool WantsJson() { return wants_json; }

void PrintResult(const Json& json, const std::string& text) {
  const std::string output = wants_json ? PrettyJson(json) : text;
  std::fwrite(output.data(), 1, output.size(), stdout);
  result_printed = true;
}

void PrintFailure(const std::string& message, bool as_json) {
  fmt::print(stderr, "error: {}\n", message);
  if (as_json && !result_printed) fmt::print("{}", PrettyJson({{"error", message}}));
}

}  // namespace shardline::cli
