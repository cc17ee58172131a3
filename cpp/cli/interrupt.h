#pragma once

namespace shardline::cli {

// From now on Ctrl-C prints `message`, which must be a literal, and ends the program at once.
// Every command survives being killed at any moment, so there is nothing to clean up first.
void SayOnInterrupt(const char* message);

}  // namespace shardline::cli
