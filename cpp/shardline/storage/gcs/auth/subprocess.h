#pragma once

#include <optional>
#include <stop_token>
#include <string>
#include <vector>

namespace shardline::storage::gcs {

struct ProgramResult {
  int status = 0;  // -1 if it was killed.
  std::string output;
  std::string errors;
};

// Runs a program found on PATH, with no input. Nothing if it cannot be started.
// Kills it when `stop` is requested, or after a minute.
std::optional<ProgramResult> RunProgram(std::vector<std::string> command,
                                        const std::stop_token& stop);

}  // namespace shardline::storage::gcs
