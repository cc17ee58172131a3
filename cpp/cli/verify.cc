#include "shardline/dataset/verify.h"

#include <memory>

#include "cli/command.h"
#include "cli/record_files.h"
#include "shardline/base/console_progress.h"
#include "shardline/storage/open.h"

namespace shardline::cli {
namespace {

struct VerifyFlags {
  std::vector<std::string> paths;
  dataset::VerifyOptions options;
};

void RunVerify(const VerifyFlags& flags) {
  const auto storage = storage::Open();
  if (const auto files = RecordFilesAmong(*storage, flags.paths); !files.empty()) {
    return ReportOnRecordFiles(*storage, files, flags.options);
  }
  const dataset::Dataset dataset = dataset::Open(*storage, flags.paths.front());
  ConsoleProgress progress;
  const std::vector<std::string> problems = Verify(*storage, dataset, flags.options, progress);
  for (const std::string& problem : problems) progress.Note(problem);

  const std::string folder = Printable(dataset.folder);
  const std::uint64_t records = dataset.manifest.Packed();
  const std::string verdict =
      fmt::format("{} is sound: {} checked{}\n", folder, Counted(records, "record"),
                  flags.options.decode ? " and decoded" : "");
  PrintResult({{"dataset", EscapeBytes(dataset.folder)},
               {"ok", problems.empty()},
               {"records", records},
               {"problems", problems}},
              problems.empty() ? verdict : "");
  if (problems.empty()) return;
  throw Error(ErrorKind::kData, "{} has {}", folder, Counted(problems.size(), "damaged file"));
}

}  // namespace

void AddVerify(CLI::App& program) {
  const auto flags = std::make_shared<VerifyFlags>();
  CLI::App& command =
      AddCommand(program, "verify", "Check a dataset's checksums, counts and indexes",
                 "shardline verify dataset/ --decode\n  shardline verify 'gs://b/imagenet/train-*'",
                 [flags] { RunVerify(*flags); });
  command.add_option("DATASET", flags->paths, kDatasetOrFiles)
      ->required()
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  command.add_flag("--decode", flags->options.decode, "Decode every image too");
  command
      .add_option("--threads", flags->options.threads, "Default: every core this process may use")
      ->check(CLI::NonNegativeNumber);
}

}  // namespace shardline::cli
