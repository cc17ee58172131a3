#pragma once

#include <string>
#include <string_view>

#include "shardline/job/command.h"
#include "shardline/job/train_options.h"

namespace shardline::job {

// A training run: as it was asked for, or after Resolve, with nothing left to a default.
struct TrainJob {
  std::string dataset;
  std::string output;
  std::string recipe;
  TrainOptions options;
  Runtime runtime;

  // All but the two paths, which commands take by position.
  void Declare(options::OptionList& list);
};

// Fills in what `options` leaves open, from the recipe of that name or else the model's own.
TrainOptions WithRecipe(TrainOptions options, std::string_view recipe);

// Makes paths canonical and fills in defaults. Throws kUsage for what could not run.
TrainJob Resolve(storage::Storage& storage, TrainJob job);

// The job description of a resolved job.
Json DescribeTraining(const Context& context, TrainJob job);

// Throws kUsage for what only the native loader does. `who` reads with the tf engine.
void RefuseNativeOnlyOptions(const TrainOptions& options, std::string_view who);

// Whether --weights names a folder.
bool NamesEarlierRun(const std::string& weights);

// A path as a job description holds it.
std::string JobPath(const std::string& path);

}  // namespace shardline::job
