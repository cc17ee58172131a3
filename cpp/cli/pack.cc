#include <memory>

#include "cli/command.h"
#include "cli/pack_flags.h"

namespace shardline::cli {

void AddPack(CLI::App& program) {
  const auto flags = std::make_shared<PackFlags>();
  CLI::App& command =
      AddCommand(program, "pack", "Check images and write them as sharded TFRecords",
                 "shardline pack photos/ dataset/ --resize 256", [flags] {
                   const pack::Report report = PackHere(PackOptions(*flags));
                   PrintResult(pack::ReportAsJson(report), pack::ReportAsText(report));
                 });
  command.add_option("SOURCE", flags->source.source, "Class folders or a label file")->required();
  command.add_option("DATASET", flags->dataset, "A new or empty folder")->required();
  AddPackFlags(command, *flags);
}

}  // namespace shardline::cli
