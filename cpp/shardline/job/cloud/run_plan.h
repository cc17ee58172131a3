#pragma once

#include <string>

#include "shardline/job/cloud/beam_options.h"
#include "shardline/job/cloud/training_plan.h"
#include "shardline/job/pack_and_train.h"

namespace shardline::job {

// What `run --project` is asked: to pack on Dataflow, and then to train on Vertex AI.
struct CloudRun {
  std::string output;  // Canonical.
  PackAndTrain job;
  BeamOptions beam;
  VertexOptions vertex;
  std::string stage;  // pack, train, or empty for both.
  bool yes = false;
  // --resize follows from --model auto, so an earlier run's still stands.
  bool keeps_resize = false;
  int former_resize = 0;  // What release 0.1.0 chose in its place, which stands too.
};

// Fills in --resize, and leaves Beam only the options that it has a use for. Throws kUsage for
// whatever can be seen to be wrong before the source is listed, which may take long.
// Where the machine is still to be chosen, the plan stands a CPU in for it.
TrainingPlan Prepare(const Context& context, const advise::Catalogue& catalogue, CloudRun& run);

// The run that a command starts or goes on with.
struct RunPlan {
  run::Folder folder;
  std::string previous;  // The run before, when this one is new.
  pack::Options pack;
  pack::Plan listing;
  bool packed = false;
  TrainingPlan training;
  run::Request asked = {};  // What `training` was planned from.
};

// `run` has been through Prepare. Lists the source.
RunPlan PlanRun(const Context& context, const advise::Catalogue& catalogue, CloudRun run);

// With the command's options as `given`, Python can plan again for the project's real quota.
Json DescribeRun(const Context& context, const advise::Catalogue& catalogue, const CloudRun& run,
                 const RunPlan& plan, const options::OptionList& given = {});

}  // namespace shardline::job
