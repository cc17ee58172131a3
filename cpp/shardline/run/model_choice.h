#pragma once

// What --model auto chooses.

#include <cstdint>
#include <string>
#include <vector>

#include "shardline/advise/estimate.h"
#include "shardline/advise/hardware/catalogue.h"
#include "shardline/run/options.h"

namespace shardline::run {

inline constexpr int kUsualSide = 224;

// What a plan rests on, besides the request.
struct Facts {
  advise::Kind device = advise::Kind::kCpu;
  std::uint64_t images = 0;  // In the train split. This and the next are 0 if unknown.
  int shorter_side = 0;      // Of the mean image.
  bool on_jax = false;
  int devices = 1;
  int best_batch_size = 0;  // On this machine, if an estimate has found one.
  bool offline = false;     // OUTPUT is not to be read, and counts as empty.
};

Facts FactsOf(const advise::Machine& machine, const advise::Workload& images);
Facts FactsFromJson(const Json& json);

struct Choice {
  TrainOptions options;     // They name a model. Its recipe fills in what is still open.
  std::string reason = {};  // Empty if the options named one already.
  // A search's, from cheap to dear. Each has the "options" that it changes in the best so far, and
  // one that "follows" is tried only if the step before it paid.
  std::vector<Json> steps = {};
};

// Whether the model is still to be chosen.
bool IsAuto(const TrainOptions& options);

// Options that were given are kept.
Choice ChooseModel(TrainOptions given, const Facts& facts, bool has_time_limit = false);

// The choice of a run whose options.json holds `begun`.
Choice BegunChoice(TrainOptions given, const Json& begun);

}  // namespace shardline::run
