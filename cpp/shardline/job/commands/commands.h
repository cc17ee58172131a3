#pragma once

#include "shardline/job/command.h"
#include "shardline/pack/options.h"

namespace shardline::job {

// Each is in the file of its name; `cancel` is with `status`, and `demo` with `run`.
CommandInfo AdviseInfo();
CommandInfo AuditInfo();
CommandInfo CancelInfo();
CommandInfo DemoInfo();
CommandInfo EmbedInfo();
CommandInfo EvaluateInfo();
CommandInfo InspectInfo();
CommandInfo PackInfo();
CommandInfo PredictInfo();
CommandInfo RunInfo();
CommandInfo StatusInfo();
CommandInfo SubmitInfo();
CommandInfo TrainInfo();
CommandInfo VerifyInfo();

// In this process, for `pack` and `run`.
Outcome PackHere(const Context& context, const pack::Options& options);

}  // namespace shardline::job
