#pragma once

#include "shardline/job/command.h"
#include "shardline/job/training/run_folder.h"
#include "shardline/pack/options.h"

namespace shardline::job {

inline constexpr std::string_view kFirstCommands = "Start here";
inline constexpr std::string_view kDatasetCommands = "Datasets";
inline constexpr std::string_view kModelCommands = "Models";
inline constexpr std::string_view kCloudCommands = "Google Cloud";

// Each is in the file of its name; `cancel` is with `status`, and `demo` with `run`.
CommandInfo AdviseInfo();
CommandInfo AuditInfo();
CommandInfo CancelInfo();
CommandInfo DemoInfo();
CommandInfo EmbedInfo();
CommandInfo EvaluateInfo();
CommandInfo ExportInfo();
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

// The run that OUTPUT stands for, as a job description holds it. It says which, if there are
// several.
inline std::string TrainedRun(const Context& context, const std::string& output) {
  const NamedRun run = RunNamedBy(context.storage, output);
  if (!run.note.empty()) context.progress.Note(run.note);
  return EscapeBytes(run.path);
}

}  // namespace shardline::job
