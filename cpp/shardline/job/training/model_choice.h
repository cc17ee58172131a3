#pragma once

// What --model auto chooses.

#include <cstdint>
#include <optional>
#include <string>

#include "shardline/advise/estimate.h"
#include "shardline/advise/hardware/catalogue.h"
#include "shardline/job/training/train_options.h"
#include "shardline/storage/storage.h"

namespace shardline::job {

struct Circumstances {
  advise::Kind device = advise::Kind::kCpu;
  std::uint64_t images = 0;  // In the train split. This and the next are 0 if unknown.
  int shorter_side = 0;      // Of the mean image.
  bool on_jax = false;
};

Circumstances CircumstancesOf(advise::Kind device, const advise::Workload& images);

struct Choice {
  TrainOptions options;  // They name a model. Its recipe fills in what is still open.
  std::string reason;    // Empty if the options named one already.
};

// Whether the model is still to be chosen.
bool IsAuto(const TrainOptions& options);

// Options that were given are kept.
Choice ChooseModel(TrainOptions given, const Circumstances& circumstances);

// The choice that the run in `output` began with, if one has begun there.
std::optional<Choice> BegunChoice(storage::Storage& storage, const std::string& output,
                                  TrainOptions given);

// The batch size of the run in `output`, if one has begun there.
std::optional<int> BegunBatchSize(storage::Storage& storage, const std::string& output);

// The options that differ from their defaults, as a command's arguments, and back.
Json AsArguments(TrainOptions options);
TrainOptions FromArguments(const Json& arguments);

}  // namespace shardline::job
