#include "cli/beam_flags.h"

#include <cstdlib>
#include <string_view>

#include "cli/python_job.h"
#include "shardline/base/error.h"
#include "shardline/base/text.h"
#include "shardline/storage/path.h"

namespace shardline::cli {
namespace {

// --project and --region pass, as a --config file may set them for every command.
void RefuseIdleBeamFlags(const BeamFlags& flags) {
  const auto refuse = [](bool given, std::string_view flag, std::string_view runners) {
    if (given) throw Error(ErrorKind::kUsage, "{} needs --runner {}", flag, runners);
  };
  if (!flags.passed_on.empty() && !flags.passed_on.front().starts_with('-')) {
    throw Error(ErrorKind::kUsage,
                "unexpected argument '{}': pack takes one source and one dataset. Quote a path "
                "that has spaces or wildcards",
                Printable(flags.passed_on.front()));
  }
  if (flags.runner != "dataflow") refuse(flags.no_wait, "--no-wait", "dataflow");
  if (flags.runner != "local") return;
  refuse(!flags.wheel.empty(), "--wheel", "beam or dataflow");
  refuse(flags.max_reads_per_second.has_value(), "--max-reads-per-second", "beam or dataflow");
  refuse(!flags.passed_on.empty(), "a flag after --", "beam or dataflow");
}

void RequireBuckets(const pack::Options& options) {
  const source::Options& from = options.source;
  for (const std::string& path :
       {from.source, from.validation, from.test, from.root, from.validation_root, from.test_root,
        from.exclude, options.classes, options.reuse, options.dataset}) {
    if (path.empty() || storage::Scheme(path) == "gs") continue;
    throw Error(ErrorKind::kUsage,
                "Dataflow's workers cannot reach {}. Give a gs:// path, or pack on this machine",
                Printable(path));
  }
}

}  // namespace

void AddBeamFlags(CLI::App& command, BeamFlags& flags) {
  const auto add = [&](const std::string& name, auto& value, const std::string& help) {
    return command.add_option(name, value, help)->group("Beam and Dataflow");
  };
  add("--runner", flags.runner, "This process (default), Apache Beam, or Google Cloud Dataflow")
      ->check(CLI::IsMember({"local", "beam", "dataflow"}));
  add("--project", flags.project, "The Google Cloud project that runs the job")->type_name("ID");
  add("--region", flags.region, "Where it runs; choose the bucket's")->type_name("REGION");
  add("--wheel", flags.wheel,
      "Shardline for the workers (default: made from this one); none if their image has it")
      ->type_name("FILE|none");
  add("--max-reads-per-second", flags.max_reads_per_second,
      "For all workers together, from Cloud Storage (default 4000; 0 for no limit)")
      ->check(CLI::Range(0, 10'000'000).description(""))
      ->type_name("N");
  command.add_flag("--no-wait", flags.no_wait, "Return once Dataflow has accepted the job")
      ->group("Beam and Dataflow");
  command.add_option("BEAM_FLAGS", flags.passed_on, "After --, Beam's own pipeline options")
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
}

void AddBillingFlag(CLI::App& command) {
  const auto store = [](const std::string& project) {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): no thread runs while flags are parsed.
    setenv("SHARDLINE_BILLING_PROJECT", project.c_str(), 1);
  };
  command
      .add_option_function<std::string>("--billing-project", store,
                                        "The project that pays for a requester-pays bucket")
      ->type_name("ID");
}

std::optional<Json> BeamJob(const BeamFlags& flags, const pack::Options& options) {
  RefuseIdleBeamFlags(flags);
  if (flags.runner == "local") return std::nullopt;
  if (flags.runner == "dataflow") RequireBuckets(options);
  const Json reads = flags.max_reads_per_second ? Json(*flags.max_reads_per_second) : Json();
  return DescribeJob("pack", {{"options", pack::OptionsToJson(options)},
                              {"beam",
                               {{"runner", flags.runner},
                                {"project", flags.project},
                                {"region", flags.region},
                                {"wheel", EscapeBytes(flags.wheel)},
                                {"wait", !flags.no_wait},
                                {"max_reads_per_second", reads},
                                {"flags", NamesToJson(flags.passed_on)}}}});
}

}  // namespace shardline::cli
