#pragma once

#include <CLI/CLI.hpp>

#include "cli/pack_flags.h"
#include "cli/train_flags.h"

namespace shardline::cli {

struct RunFlags {
  PackFlags pack;
  TrainFlags train;
};

void AddRunFlags(CLI::App& command, RunFlags& flags);

// Packs into OUTPUT/dataset and becomes the trainer. Returns only from a dry run.
void PackAndTrain(RunFlags flags);

}  // namespace shardline::cli
