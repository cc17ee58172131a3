#pragma once

#include <string>

#include "shardline/commands/cloud/beam_options.h"
#include "shardline/commands/cloud/vertex_options.h"
#include "shardline/commands/kept_options.h"
#include "shardline/commands/pack_and_train.h"

namespace shardline::commands {

// What `run` is asked. All but the first two are for --project.
struct RunRequest {
  std::string output;  // Canonical.
  PackAndTrain job;
  BeamOptions beam;
  VertexOptions vertex;
  std::string stage;     // pack, train, or empty for both.
  std::string pipeline;  // The file to write in place of running.
  std::string pipeline_image;
};

// Packing on Dataflow, and then training on Vertex AI: see training_plan.h. Only the second call
// lists the source. `given` are the command's options.
Outcome RunInCloud(const Context& context, const options::OptionList& given,
                   const KeptOptions& kept, RunRequest request);

}  // namespace shardline::commands
