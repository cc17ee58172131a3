#include <memory>

#include "cli/command.h"
#include "cli/record_files.h"
#include "shardline/base/console_progress.h"
#include "shardline/dataset/describe.h"
#include "shardline/dataset/extract.h"
#include "shardline/storage/open.h"

namespace shardline::cli {
namespace {

struct InspectFlags {
  std::vector<std::string> paths;
  std::string extract;
};

void RunInspect(const InspectFlags& flags) {
  const auto storage = storage::Open();
  if (const auto files = RecordFilesAmong(*storage, flags.paths); !files.empty()) {
    if (flags.extract.empty()) return ReportOnRecordFiles(*storage, files, {});
    throw Error(ErrorKind::kUsage, "--extract needs a dataset. Pack these files first");
  }
  const dataset::Dataset dataset = dataset::Open(*storage, flags.paths.front());
  Json json = DescribeAsJson(dataset);
  std::string text = DescribeAsText(dataset);
  for (const std::string& warning : ClassWarnings(dataset.manifest)) {
    text += fmt::format("warning: {}\n", warning);
  }
  if (!flags.extract.empty()) {
    ConsoleProgress progress;
    const std::uint64_t files = Extract(*storage, dataset, flags.extract, progress);
    json["extracted"] = files;
    text += fmt::format("Extracted {} to {}\n", Counted(files, "file"), Printable(flags.extract));
  }
  PrintResult(json, text);
}

}  // namespace

void AddInspect(CLI::App& program) {
  const auto flags = std::make_shared<InspectFlags>();
  CLI::App& command =
      AddCommand(program, "inspect", "Summarise a dataset, or get its images back",
                 "shardline inspect dataset/ --extract images/", [flags] { RunInspect(*flags); });
  command.add_option("DATASET", flags->paths, kDatasetOrFiles)
      ->required()
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  command
      .add_option("--extract", flags->extract,
                  "Write the images as SPLIT/CLASS/NAME in a new folder")
      ->type_name("DIR");
}

}  // namespace shardline::cli
