#include "shardline/commands/cloud/beam_options.h"

#include <string_view>

#include "shardline/advise/hardware/catalogue.h"
#include "shardline/base/error.h"
#include "shardline/base/text/text.h"
#include "shardline/commands/cloud/training_plan.h"
#include "shardline/storage/paths/path.h"

namespace shardline::commands {
namespace {

// --project and --region are never idle, as a --config file may set them for all.
void RefuseIdleOptions(const BeamOptions& beam) {
  const auto refuse = [](bool given, std::string_view flag, std::string_view runners) {
    if (given) throw Error(ErrorKind::kUsage, "{} needs --runner {}", flag, runners);
  };
  if (!beam.flags.empty() && !beam.flags.front().starts_with('-')) {
    throw Error(ErrorKind::kUsage,
                "unexpected argument '{}': give the sources and the folder to write to side by "
                "side. Quote a value that has spaces or wildcards",
                Printable(beam.flags.front()));
  }
  if (beam.runner != "dataflow") refuse(beam.no_wait, "--no-wait", "dataflow");
  if (beam.runner != "local") return;
  refuse(!beam.wheel.empty(), "--wheel", "beam or dataflow");
  refuse(beam.max_reads_per_second.has_value(), "--max-reads-per-second", "beam or dataflow");
  refuse(!beam.flags.empty(), "a flag after --", "beam or dataflow");
}

}  // namespace

void RequireBuckets(const std::vector<std::string>& paths) {
  for (const std::string& path : paths) {
    if (path.empty() || storage::Scheme(path) == "gs") continue;
    throw Error(ErrorKind::kUsage,
                "Dataflow's workers cannot reach {}. Give a gs:// path, or work on this machine",
                Printable(path));
  }
}

void BeamOptions::Declare(options::OptionList& list) {
  using options::Text;
  list.Heading("Beam and Dataflow");
  list.Add("runner", runner, options::Choice({"local", "beam", "dataflow"}),
           "Where the work runs: in this process (default), on Apache Beam, or on Dataflow");
  list.Add("project", project, Text("ID"), "The Google Cloud project that runs the job");
  list.Add("region", region, Text("REGION"),
           "The Google Cloud region to run in. Choose that of your bucket");
  list.Add("wheel", wheel, options::TypedPath("FILE|none"),
           "The Shardline wheel that workers install, or none if their image has it (default: "
           "built from this installation)");
  list.Add(
      "max_reads_per_second", max_reads_per_second, options::WholeNumber(0, 10'000'000),
      "Limit all the workers' reads from Cloud Storage together (default 4000; 0 for no limit)");
  list.Add("no_wait", no_wait, "Return once Dataflow has accepted the job");
  list.Add("skip_checks", skip_checks,
           "Start even if the checks of the project's APIs, quota and roles find problems");
  list.Add("yes", yes, "Start cloud jobs without asking first").letter = 'y';
  list.Add("billing_project", billing_project, Text("ID"),
           "The project that pays for a requester-pays bucket");
  list.Add("beam_flags", flags, Text("", "Sequence[str]"), "Options for Apache Beam, after a --")
      .Positional("BEAM_FLAGS");
}

void BeamOptions::DeclareLimit(options::OptionList& list) {
  list.Add("time_limit", time_limit, options::Duration(0, 1, 365 * 86'400),
           "Stop a Dataflow job after 90m, 12h, 2d... (default 24h). The same command resumes");
}

void BeamOptions::DeclareForTasks(options::OptionList& list) {
  list.Heading("Beam and Dataflow");
  list.Borrow(options::ListOf(*this),
              {"runner", "project", "region", "wheel", "skip_checks", "yes"});
  DeclareLimit(list);
  list.Add("beam_flag", flags, options::Text("FLAG", "Sequence[str]"),
           "One of Beam's own options, as in --beam-flag=--num_workers=4; may be repeated")
      .takes_commas = true;
}

void AddBeam(Json& description, const BeamOptions& beam, const std::vector<std::string>& paths) {
  RefuseIdleOptions(beam);
  if (beam.runner == "dataflow") RequireBuckets(paths);
  if (beam.runner != "local") description["beam"] = ToJson(beam);
}

void Check(const BeamOptions& beam, const pack::Options& options) {
  RefuseIdleOptions(beam);
  if (beam.runner != "dataflow") return;
  std::vector<std::string> paths = source::PlacesIn(options.source);
  paths.insert(paths.end(), {options.source.exclude, options.source.relabel, options.classes,
                             options.reuse, options.dataset});
  RequireBuckets(paths);
}

Json ToJson(const BeamOptions& beam) {
  const Json reads = beam.max_reads_per_second ? Json(*beam.max_reads_per_second) : Json();
  Json json = {{"runner", beam.runner},           {"project", beam.project},
               {"region", beam.region},           {"wheel", EscapeBytes(beam.wheel)},
               {"wait", !beam.no_wait},           {"max_reads_per_second", reads},
               {"flags", NamesToJson(beam.flags)}};
  if (beam.runner == "dataflow") {
    json.update({{"yes", beam.yes},
                 {"time_limit", beam.time_limit},
                 {"usd_per_vcpu_hour", MostPriceFactor(beam.region) *
                                           advise::LoadCatalogue("").packing.usd_per_vcpu_hour}});
  }
  if (beam.skip_checks) json["skip_checks"] = true;
  return json;
}

std::optional<Json> DescribeBeamJob(const Context& context, const BeamOptions& beam,
                                    const pack::Options& options) {
  if (beam.runner == "local") return std::nullopt;
  return Describe(context, "pack",
                  {{"options", pack::OptionsToJson(options)},
                   {"typed", context.typed},
                   {"beam", ToJson(beam)}});
}

}  // namespace shardline::commands
