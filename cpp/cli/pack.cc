#include <memory>

#include "cli/beam_flags.h"
#include "cli/command.h"
#include "cli/pack_flags.h"
#include "cli/python_job.h"

namespace shardline::cli {

void AddPack(CLI::App& program) {
  const auto flags = std::make_shared<PackFlags>();
  const auto beam = std::make_shared<BeamFlags>();
  CLI::App& command =
      AddCommand(program, "pack", "Check images and write them as sharded TFRecords",
                 "shardline pack photos/ dataset/ --resize 256", [flags, beam] {
                   const pack::Options options = PackOptions(*flags);
                   if (const auto job = BeamJob(*beam, options)) HandToPython(*job);
                   const pack::Report report = PackHere(options);
                   PrintResult(pack::ReportAsJson(report), pack::ReportAsText(report));
                 });
  command
      .add_option("SOURCE", flags->source.source,
                  "Class folders, a label file, or 'TFRECORDS*' in quotes")
      ->required();
  command.add_option("DATASET", flags->dataset, "A new or empty folder")->required();
  AddPackFlags(command, *flags);
  AddBillingFlag(command);
  AddBeamFlags(command, *beam);
}

}  // namespace shardline::cli
