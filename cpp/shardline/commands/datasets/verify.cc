#include "shardline/commands/commands.h"
#include "shardline/commands/datasets/record_files.h"

namespace shardline::commands {
namespace {

class VerifyCommand final : public Command {
 public:
  VerifyCommand() {
    AddPath("DATASET", paths_, kDatasetOrFiles);
    options().Add("decode", verify_.decode, "Also decode every image");
    AddThreads(verify_.threads);
  }

  Outcome Run(const Context& context) override {
    if (const auto files = RecordFilesAmong(context.storage, paths_); !files.empty()) {
      return ExamineRecordFiles(context, files, verify_);
    }
    const dataset::Dataset dataset = dataset::Open(context.storage, paths_.front());
    const std::vector<std::string> problems =
        Verify(context.storage, dataset, verify_, context.progress);
    for (const std::string& problem : problems) context.progress.Note(problem);

    const std::string folder = Printable(dataset.folder);
    const std::uint64_t records = dataset.manifest.Packed();
    Outcome outcome;
    outcome.json = {{"dataset", EscapeBytes(dataset.folder)},
                    {"ok", problems.empty()},
                    {"records", records},
                    {"problems", problems}};
    if (problems.empty()) {
      outcome.text = fmt::format("{} is sound: {} checked{}\n", folder, Counted(records, "record"),
                                 verify_.decode ? " and decoded" : "");
    } else {
      outcome.failure = fmt::format("{} has {}", folder, Counted(problems.size(), "damaged file"));
    }
    return outcome;
  }

 private:
  std::vector<std::string> paths_;
  dataset::VerifyOptions verify_;
};

}  // namespace

CommandInfo VerifyInfo() {
  return {
      .name = "verify",
      .heading = kDatasetCommands,
      .summary = "Check that a dataset's files are complete and undamaged",
      .example = "shardline verify dataset/ --decode\n  shardline verify 'gs://b/imagenet/train-*'",
      .common = {"decode"},
      .make = Make<VerifyCommand>};
}

}  // namespace shardline::commands
