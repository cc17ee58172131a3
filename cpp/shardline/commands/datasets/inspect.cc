// `inspect` and `verify`, which each take a dataset or any TFRecord files.

#include "shardline/commands/commands.h"
#include "shardline/dataset/describe.h"
#include "shardline/dataset/extract.h"
#include "shardline/dataset/foreign/examine.h"
#include "shardline/dataset/foreign/record_file.h"
#include "shardline/dataset/verify.h"
#include "shardline/storage/paths/path.h"

namespace shardline::commands {
namespace {

constexpr const char* kDatasetOrFiles = "A packed dataset, or any TFRecord files or 'PATTERN*'";

// Empty when `paths` is one dataset, or something that dataset::Open will say is none.
std::vector<storage::ObjectInfo> RecordFilesAmong(storage::Storage& storage,
                                                  const std::vector<std::string>& paths) {
  if (paths.size() == 1 && dataset::IsOurs(storage, paths[0])) return {};
  std::vector<storage::ObjectInfo> files;
  for (const std::string& typed : paths) {
    const std::string path = storage::Canonical(typed);
    // A file that is named is read whatever it looks like: its start may be what is damaged.
    if (const auto file = storage.Stat(path)) {
      if (paths.size() == 1 || !dataset::IsSideFile(*file)) files.push_back(*file);
      continue;
    }
    const std::vector<storage::ObjectInfo> found = dataset::FindRecordFiles(storage, path);
    if (found.empty() && paths.size() > 1) {
      throw Error(ErrorKind::kUsage, "{} is no TFRecord file. Give one dataset, or only such files",
                  Printable(path));
    }
    files.insert(files.end(), found.begin(), found.end());
  }
  return files;
}

// Reads them, and says what they hold. It is a failure if any is damaged.
Outcome ExamineRecordFiles(const Context& context, const std::vector<storage::ObjectInfo>& files,
                           const dataset::VerifyOptions& options) {
  const dataset::Examination found = Examine(context.storage, files, options, context.progress);
  for (const std::string& problem : found.problems) context.progress.Note(problem);
  Outcome outcome{ExaminationAsJson(found), ExaminationAsText(found)};
  if (!found.problems.empty()) {
    outcome.failure = fmt::format("{} of {} damaged", Counted(found.problems.size(), "file"),
                                  FormatCount(found.files));
  }
  return outcome;
}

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

CommandInfo InspectInfo() {
  return {.name = "inspect",
          .heading = kDatasetCommands,
          .summary = "Summarise a dataset, or get its images back",
          .example = "shardline inspect dataset/ --extract images/",
          .common = {"extract"},
          .make = Make<InspectCommand>};
}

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
