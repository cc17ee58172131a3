#pragma once

// Everything that Shardline can be asked to do. The program and the Python API are two fronts on
// this: each collects arguments, calls Run, and shows the outcome.

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "shardline/base/json/json.h"
#include "shardline/base/progress.h"
#include "shardline/options/option_list.h"
#include "shardline/storage/storage.h"

namespace shardline::commands {

struct Context {
  storage::Storage& storage;
  Progress& progress;
  bool json = false;  // The result is wanted as JSON, not as text.
  Json typed = {};    // See TypedCommand.
  Json arguments = {};
  Json facts = {};  // What Python has found out, once a cloud command has asked it to.
  std::chrono::system_clock::time_point started = std::chrono::system_clock::now();
};

struct Outcome {
  Json json = {};
  std::string text = {};
  std::string failure = {};  // There is a result to show, and yet the command has failed.
  // In place of a result: a job description, which `shardline.job` in Python carries out.
  std::optional<Json> job = {};
};

inline Outcome HandOver(Json description) {
  Outcome outcome;
  outcome.job.emplace(std::move(description));
  return outcome;
}

// {"version": 2, "command": `command`, "json": ..., ...`sections`}.
Json Describe(const Context& context, std::string_view command, const Json& sections);

// A path as a job holds it.
std::string JobPath(const std::string& path);

// A command declares its options as it is constructed, and Run finds them filled in.
class Command {
 public:
  Command(const Command&) = delete;
  Command& operator=(const Command&) = delete;
  virtual ~Command() = default;

  virtual Outcome Run(const Context& context) = 0;

  options::OptionList& options() { return options_; }

 protected:
  Command();

  // A required argument that names a file or folder, given by position.
  template <typename Field>
  options::Option& AddPath(const std::string& name, Field& field, std::string_view help) {
    return options_.Add(AsciiLower(name), field, options::TypedPath(""), help)
        .Positional(name)
        .Required();
  }

  void AddThreads(int& threads);

 private:
  options::OptionList options_;
  bool json_ = false;
  std::string config_;
};

struct CommandInfo {
  std::string_view name;
  std::string_view heading;  // In the list of commands.
  std::string_view summary;
  std::string_view example;
  std::vector<std::string_view> common;  // The few options that most people need, by key.
  std::unique_ptr<Command> (*make)();
};

template <typename Kind>
std::unique_ptr<Command> Make() {
  return std::make_unique<Kind>();
}

// In the order of the help.
const std::vector<CommandInfo>& Commands();
const CommandInfo* FindCommand(std::string_view name);

bool WantsJson(const Json& arguments);

// `arguments` has the options by key, and has been through WithConfig. Throws Error.
Outcome Run(const CommandInfo& command, const Json& arguments, storage::Storage& storage,
            Progress& progress, const Json& facts = {});

// Every command's options and the trainer's, for scripts/support/generate_options.py.
Json Declarations();

}  // namespace shardline::commands
