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
class Sections {
 public:
  explicit Sections(std::size_t column) : column_(column) {}

  void Add(std::string_view title, std::string_view name, std::string_view text) {
    auto section = std::ranges::find(sections_, title, &Section::title);
    if (section == sections_.end()) section = sections_.insert(section, {std::string(title), ""});
    section->rows += HelpRow(name, text, column_);
  }

  std::string Text() const {
    std::string text;
    for (const auto& [title, rows] : sections_) text += fmt::format("\n{}:\n{}", title, rows);
    return text;
  }

 private:
  struct Section {
    std::string title;
    std::string rows;
  };

  std::size_t column_;
  std::vector<Section> sections_;
};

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
  Sections sections(kColumn);
  for (const commands::CommandInfo& command : commands::Commands()) {
    sections.Add(command.heading, command.name, command.summary);
  }
  return R"(Shardline takes labelled images to a trained TensorFlow classifier.

Usage: shardline COMMAND [OPTIONS]

Example:
  shardline run photos/ out/       Train on photos/, which has a folder for each class
  shardline predict out/ new.jpg   Ask the trained model about an image
)" + sections.Text() +
         "\n`shardline COMMAND --help` lists a command's options, and `shardline --version` the "
         "version.\n";
}

std::string CommandHelp(const commands::CommandInfo& command) {
  constexpr std::size_t kColumn = 30;
  constexpr std::string_view kOthers = "Other options";
  const std::unique_ptr<commands::Command> declared = command.make();
  options::OptionList& list = declared->options();

  std::string usage = fmt::format("shardline {} [OPTIONS]", command.name);
  Sections sections(kColumn);
  const auto add = [&](std::string_view title, const options::Option& option) {
    const bool must_say = option.required && !option.positional;
    sections.Add(title, Synopsis(option), option.help + (must_say ? " (required)" : ""));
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
  for (const std::string_view key : command.common) add("Common options", list.At(key));
  std::ranges::stable_partition(rest, [](const auto* option) { return !option->heading.empty(); });
  for (const options::Option* option : rest) {
    add(option->heading.empty() ? kOthers : option->heading, *option);
  }
  sections.Add(kOthers, "-h,--help", "Show this help");
  return fmt::format("{}.\n\nUsage: {}\n\nExample:\n  {}\n{}", command.summary, usage,
                     command.example, sections.Text());
}

}  // namespace shardline::cli
