#include "cli/help.h"

#include <algorithm>
#include <string_view>
#include <vector>

#include "shardline/base/text/text.h"

namespace shardline::cli {
namespace {

constexpr std::size_t kPageWidth = 100;

// A name, and beside it a text that starts at `column` on each of its lines.
std::string HelpRow(std::string_view name, std::string_view text, std::size_t column) {
  std::string lines;
  std::string line = fmt::format("  {} ", name);
  if (line.size() >= column) {
    lines = fmt::format("  {}\n", name);
    line.clear();
  }
  line.resize(column - 1, ' ');
  for (const std::string_view word : SplitText(text, ' ')) {
    if (line.size() + 1 + word.size() > kPageWidth) {
      lines += line + '\n';
      line.assign(column - 1, ' ');
    }
    line.append(" ").append(word);
  }
  return lines + line + '\n';
}

// Titled lists of rows, in the order in which the titles first come.
using Sections = nlohmann::ordered_map<std::string, std::string>;

std::string SectionsText(const Sections& sections) {
  std::string text;
  for (const auto& [title, rows] : sections) text += fmt::format("\n{}:\n{}", title, rows);
  return text;
}

// As in "--ignore PATTERN ..." or "IMAGE...".
std::string Synopsis(const options::Option& option) {
  if (option.positional) return option.Name() + (option.repeats ? "..." : "");
  std::string text = option.letter != 0 ? fmt::format("-{},", option.letter) : "";
  text += option.Name();
  if (!option.placeholder.empty()) text += " " + option.placeholder;
  return text + (option.repeats ? " ..." : "");
}

}  // namespace

std::string ProgramHelp() {
  constexpr std::size_t kColumn = 13;
  Sections sections;
  for (const commands::CommandInfo& command : commands::Commands()) {
    sections[std::string(command.heading)] += HelpRow(command.name, command.summary, kColumn);
  }
  return R"(Shardline takes labelled images to a trained TensorFlow classifier.

Usage: shardline COMMAND [OPTIONS]

Example:
  shardline run photos/ out/       Train on photos/, which has a folder for each class
  shardline predict out/ new.jpg   Ask the trained model about an image
)" + SectionsText(sections) +
         "\n`shardline COMMAND --help` lists a command's options, and `shardline --version` the "
         "version.\n";
}

std::string CommandHelp(const commands::CommandInfo& command, bool is_whole) {
  constexpr std::size_t kColumn = 30;
  constexpr const char* kCommon = "Common options";
  constexpr const char* kOthers = "Other options";
  const std::unique_ptr<commands::Command> declared = command.make();
  options::OptionList& list = declared->options();

  std::string usage = fmt::format("shardline {} [OPTIONS]", command.name);
  Sections sections;
  const auto add = [&](const std::string& title, const options::Option& option) {
    const bool must_say = option.required && !option.positional;
    const std::string help = option.help + (must_say ? " (required)" : "");
    sections[title] += HelpRow(Synopsis(option), help, kColumn);
  };
  std::vector<const options::Option*> rest;
  for (const options::Option& option : list.all()) {
    if (option.positional) {
      usage += option.required ? " " + Synopsis(option) : " [" + Synopsis(option) + "]";
      add("Arguments", option);
    } else if (std::ranges::count(command.common, option.key) == 0) {
      rest.push_back(&option);
    }
  }
  for (const std::string_view key : command.common) add(kCommon, list.At(key));
  if (!is_whole) rest.clear();
  std::ranges::stable_partition(rest, [](const auto* option) { return !option->heading.empty(); });
  for (const options::Option* option : rest) {
    add(option->heading.empty() ? kOthers : option->heading, *option);
  }
  if (is_whole) sections[kOthers] += HelpRow("-h,--help", "Show the common options", kColumn);
  sections[is_whole ? kOthers : kCommon] += HelpRow("--help-all", "Show every option", kColumn);
  return fmt::format("{}.\n\nUsage: {}\n\nExample:\n  {}\n{}", command.summary, usage,
                     command.example, SectionsText(sections));
}

}  // namespace shardline::cli
