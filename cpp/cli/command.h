#pragma once

#include <CLI/CLI.hpp>

#include <functional>
#include <string>

#include "shardline/base/json.h"

namespace shardline::cli {

// Adds a command that takes --json and --config, with `example` at the foot of its help.
// `run` is called once the flags are parsed. It fails by throwing Error.
CLI::App& AddCommand(CLI::App& program, const std::string& name, const std::string& summary,
                     const std::string& example, std::function<void()> run);

// Whether --json was given.
bool WantsJson();

// Prints a command's result on stdout: `json` under --json, else `text`.
void PrintResult(const Json& json, const std::string& text);

// Prints a failure on stderr, and if `as_json` also {"error": message} in place of a result.
void PrintFailure(const std::string& message, bool as_json);

// One for each file in this folder that is named after a command.
void AddAdvise(CLI::App& program);
void AddAudit(CLI::App& program);
void AddInspect(CLI::App& program);
void AddPack(CLI::App& program);
void AddVerify(CLI::App& program);

void AddEvaluate(CLI::App& program);
void AddPredict(CLI::App& program);
void AddTrain(CLI::App& program);

void AddDemo(CLI::App& program);
void AddRun(CLI::App& program);

void AddCancel(CLI::App& program);
void AddStatus(CLI::App& program);
void AddSubmit(CLI::App& program);

}  // namespace shardline::cli
