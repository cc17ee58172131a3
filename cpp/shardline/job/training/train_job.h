#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "shardline/job/command.h"
#include "shardline/job/training/model_choice.h"
#include "shardline/job/training/train_options.h"

namespace shardline::job {

// A training run: as it was asked for, or after Resolve, with nothing left to a default.
struct TrainJob {
  std::string dataset;
  std::string output;
  std::string recipe;
  TrainOptions options;
  Runtime runtime;
  // After Resolve, if the choice of model waits for the machine that will train: what was asked.
  std::optional<TrainOptions> undecided = {};
  // After Resolve: the batch size is a default for one device, which several may raise.
  bool default_batch = false;
  bool inherits_model = false;   // After Resolve: the card of --weights named the model.
  std::string weights_run = {};  // After Resolve: the run that --weights means, if it has several.
  std::string previous = {};     // The run to compare this one with.
  bool audits = false;  // Whether to look for leaks and wrong labels, if it has the features.

  // All but the two paths, which commands take by position.
  void Declare(options::OptionList& list);
};

// Fills in what `options` leaves open, from the recipe of that name or else the model's own.
TrainOptions WithRecipe(TrainOptions options, std::string_view recipe);

// Makes paths canonical and fills in defaults. Throws kUsage for what could not run.
// --model auto is left open, with the recipe of `small` standing in for the one to come.
TrainJob Resolve(storage::Storage& storage, TrainJob job);

// Resolves, and settles --model auto. `reason` gets the words for a choice.
TrainJob Resolve(storage::Storage& storage, TrainJob job, const Circumstances& circumstances,
                 bool look_at_output, std::string& reason);

// For Python, which finds the circumstances of an undecided job: {"options", "reason"}.
// `request` has "given", "device", "images", "shorter_side", "backend" and, to go on with its run,
// "output".
Json Decide(storage::Storage& storage, const Json& request);

// Raises a default batch size to suit the machine. Throws kUsage if a given one cannot be shared.
void FitBatchSize(const advise::Machine& machine, TrainJob& job);

// The job description of a resolved job.
Json DescribeTraining(const Context& context, TrainJob job);

// Throws kUsage for what only the native loader does. `who` reads with the tf engine.
void RefuseNativeOnlyOptions(const TrainOptions& options, std::string_view who);

// Whether --weights names a folder.
bool NamesEarlierRun(const std::string& weights);

// A path as a job description holds it.
std::string JobPath(const std::string& path);

}  // namespace shardline::job
