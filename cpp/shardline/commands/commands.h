#pragma once

#include "shardline/audit/audit.h"
#include "shardline/commands/command.h"
#include "shardline/pack/options.h"
#include "shardline/run/acceptance.h"
#include "shardline/run/plan.h"

namespace shardline::commands {

inline constexpr std::string_view kFirstCommands = "Start here";
inline constexpr std::string_view kDatasetCommands = "Datasets";
inline constexpr std::string_view kModelCommands = "Models";
inline constexpr std::string_view kCloudCommands = "Google Cloud";

// In the file of its name, or: `accept` with `compare`, `cancel` with `status`, `demo` with `run`,
// `verify` with `inspect`.
CommandInfo AcceptInfo();
CommandInfo AdviseInfo();
CommandInfo AuditInfo();
CommandInfo CancelInfo();
CommandInfo CompareInfo();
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

// Images that need no labels become a hidden dataset in `folder`, all in train and of one class.
pack::Options PackingAPile(const std::string& images, const std::string& folder,
                           pack::Options options);

// Also one that is unfinished, which opening it will then say.
bool HoldsDataset(storage::Storage& storage, const std::string& path);

// `audit --deep` hands over to Python for the features, and comes back here to finish.
// `request` is the description's "audit", and `leads` is for audit::LeadsFromJson.
Outcome FinishDeepAudit(const Context& context, const dataset::Dataset& dataset,
                        const Json& request, const Json& leads,
                        std::span<const audit::Pair> candidates);

// The model that OUTPUT stands for, as a job holds it. It says which, if there are several.
inline std::string TrainedModel(const Context& context, const std::string& output) {
  const run::NamedModel model = run::ModelNamedBy(context.storage, output);
  if (!model.note.empty()) context.progress.Note(model.note);
  return EscapeBytes(model.path);
}

// A job for Python, which finds the devices and then has the engine plan `request`.
inline Json DescribeRequest(const Context& context, std::string_view command,
                            const run::Request& request) {
  Json description = Describe(
      context, command, {{"request", run::RequestToJson(run::Checked(context.storage, request))}});
  if (request.runtime.time_limit > 0) {
    description["started"] =
        std::chrono::duration<double>(context.started.time_since_epoch()).count();
  }
  return description;
}

}  // namespace shardline::commands
