#pragma once

#include <CLI/CLI.hpp>

#include <string>

#include "shardline/base/json.h"
#include "shardline/pack/options.h"
#include "shardline/pack/report.h"

namespace shardline::cli {

// What `pack` takes, shared with the commands that start by packing.
struct PackFlags {
  source::Options source;
  std::string dataset;
  Json given = Json::object();  // As typed. The engine checks it and holds the defaults.
};

// Adds every flag but the positionals.
void AddPackFlags(CLI::App& command, PackFlags& flags);

pack::Options PackOptions(const PackFlags& flags);

// Packs on this machine, showing progress.
pack::Report PackHere(const pack::Options& options);

}  // namespace shardline::cli
