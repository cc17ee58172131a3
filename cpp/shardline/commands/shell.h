#pragma once

#include <string>

namespace shardline::commands {

// One word for a POSIX shell, with nothing in it that a terminal would act on.
std::string AsShellWord(const std::string& word);

}  // namespace shardline::commands
