#include "cli/typos.h"

#include <fmt/format.h>

#include <algorithm>

#include "shardline/base/text/spelling.h"
#include "shardline/job/command.h"

namespace shardline::cli {

std::optional<std::string> FindTypo(const std::vector<std::string>& words) {
  const std::string& first = words.front();
  const job::CommandInfo* command = job::FindCommand(first);
  if (command == nullptr) {
    std::vector<std::string> names;
    for (const job::CommandInfo& each : job::Commands()) names.emplace_back(each.name);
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
