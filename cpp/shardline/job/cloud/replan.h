#pragma once

// --accelerator auto is first planned for a new project's quota. Only Python can read the real one,
// so the description keeps what it takes to plan again.

#include <string>

#include "shardline/job/cloud/training_plan.h"

namespace shardline::job {

// Adds "choice" to a plan's description, if the machine was ours to choose. `given` are the
// command's options, and `train` is the job before it was resolved.
void AllowReplanning(Json& description, const options::OptionList& given,
                     const advise::Catalogue& catalogue, const run::Request& train,
                     const advise::Workload& images, const std::string& preface = "");

// The plan's sections, for the limits in `quota`, which has some of the choice's "metrics".
Json Replan(const Context& context, const Json& choice, const advise::Quota& quota);

}  // namespace shardline::job
