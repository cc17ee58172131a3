#include "shardline/dataset/verify.h"

#include <memory>

#include "cli/command.h"
#include "shardline/base/console_progress.h"
#include "shardline/storage/open.h"

namespace shardline::cli {
namespace {

struct VerifyFlags {
  std::string dataset;
  dataset::VerifyOptions options;
};

void RunVerify(const VerifyFlags& flags) {
  const auto storage = storage::Open();
  const dataset::Dataset dataset = dataset::Open(*storage, flags.dataset);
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
                 "shardline verify dataset/ --decode", [flags] { RunVerify(*flags); });
  command.add_option("DATASET", flags->dataset, "A packed dataset")->required();
  command.add_flag("--decode", flags->options.decode, "Decode every image too");
  command
      .add_option("--threads", flags->options.threads, "Default: every core this process may use")
      ->check(CLI::NonNegativeNumber);
}

}  // namespace shardline::cli
