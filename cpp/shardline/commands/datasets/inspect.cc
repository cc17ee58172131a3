#include "shardline/commands/commands.h"
#include "shardline/commands/datasets/record_files.h"
#include "shardline/dataset/describe.h"
#include "shardline/dataset/extract.h"

namespace shardline::commands {
namespace {

class InspectCommand final : public Command {
 public:
  InspectCommand() {
    AddPath("DATASET", paths_, kDatasetOrFiles);
    options().Add("extract", extract_, options::TypedPath("DIR"),
                  "Write the images as SPLIT/CLASS/NAME in a new folder");
  }

  Outcome Run(const Context& context) override {
    if (const auto files = RecordFilesAmong(context.storage, paths_); !files.empty()) {
      if (extract_.empty()) return ExamineRecordFiles(context, files, {});
      throw Error(ErrorKind::kUsage, "--extract needs a dataset. Pack these files first");
    }
    const dataset::Dataset dataset = dataset::Open(context.storage, paths_.front());
    Outcome outcome{DescribeAsJson(dataset), DescribeAsText(dataset)};
    for (const std::string& warning : ClassWarnings(dataset.manifest)) {
      outcome.text += fmt::format("warning: {}\n", warning);
    }
    if (!extract_.empty()) {
      const std::uint64_t files = Extract(context.storage, dataset, extract_, context.progress);
      outcome.json["extracted"] = files;
      outcome.text +=
          fmt::format("Extracted {} to {}\n", Counted(files, "file"), Printable(extract_));
    }
    return outcome;
  }

 private:
  std::vector<std::string> paths_;
  std::string extract_;
};

}  // namespace

CommandInfo InspectInfo() {
  return {.name = "inspect",
          .heading = kDatasetCommands,
          .summary = "Summarise a dataset, or get its images back",
          .example = "shardline inspect dataset/ --extract images/",
          .common = {"extract"},
          .make = Make<InspectCommand>};
}

}  // namespace shardline::commands
