#pragma once

// Training is planned once, from a request and from facts about the machine and the images.

#include <optional>
#include <string>
#include <string_view>

#include "shardline/run/model_choice.h"
#include "shardline/run/options.h"
#include "shardline/storage/storage.h"

namespace shardline::run {

// What the user asked for. Options that were not given are zero, empty or absent.
struct Request {
  std::string dataset;
  std::string output;
  std::string recipe;
  TrainOptions options;
  Runtime runtime;
  bool in_series = false;     // From `run`: it is audited, and may become what OUTPUT means.
  std::string previous = {};  // The accepted run of that series, which this one is compared with.

  // Checked fills these in, if --weights names an earlier run.
  std::string earlier_model = {};
  bool inherits_model = false;  // Its card named the model, and the user did not.

  // All but the two paths, which commands take by position.
  void Declare(options::OptionList& list);
};

// With canonical paths, and with what --weights implies. Throws kUsage for what could run on no
// machine, so call it before anything slow.
Request Checked(storage::Storage& storage, Request request);

// A request with nothing left open, but for the options that depend on the weights that load.
struct Plan : Request {
  std::string reason = {};       // For the model, if we chose it.
  std::vector<Json> steps = {};  // See Choice.
  Json given = {};               // The options as the request had them.
};

// The model and its options, but for the batch, which is that of one device unless it was given.
// A run that has begun in OUTPUT keeps its own. `request` is checked.
Choice ChooseOptions(storage::Storage& storage, const Request& request, const Facts& facts);

// Throws kUsage if the request does not suit the facts.
Plan MakePlan(storage::Storage& storage, const Request& request, const Facts& facts);

// Fills in what `options` leaves open, from the recipe of that name or else the model's own.
TrainOptions WithRecipe(TrainOptions options, std::string_view recipe);

// Throws kUsage unless each device gets the same share.
void RequireDivisibleBatch(int batch_size, int devices);

// Throws kUsage for what only the native loader does. `who` reads with the tf engine.
void RefuseNativeOnlyOptions(const TrainOptions& options, std::string_view who);

// Whether --weights names a folder.
bool NamesEarlierRun(const std::string& weights);

Json RequestToJson(const Request& request);
Request RequestFromJson(const Json& json);
Json PlanToJson(const Plan& plan);

}  // namespace shardline::run
