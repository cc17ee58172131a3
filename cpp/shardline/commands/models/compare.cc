#include "shardline/commands/commands.h"
#include "shardline/commands/models/scored_images.h"
#include "shardline/storage/paths/path.h"

namespace shardline::commands {
namespace {

class CompareCommand final : public Command {
 public:
  CompareCommand() {
    AddPath("A", first_, "The run to compare with");
    AddPath("B", second_, "The run that is judged");
    AddPath("SOURCE", images_.path(),
            "A dataset, or anything that pack reads (default: B's dataset)")
        .required = false;
    images_.Declare(options());
  }

  Outcome Run(const Context& context) override {
    Json description =
        Describe(context, "compare",
                 {{"a", TrainedModel(context, first_)}, {"b", TrainedModel(context, second_)}});
    if (!images_.path().empty()) {
      images_.AddTo(description, context, NameFromJson(description.at("b")));
    }
    return HandOver(description);
  }

 private:
  std::string first_;
  std::string second_;
  ScoredImages images_;
};

class AcceptCommand final : public Command {
 public:
  AcceptCommand() { AddPath("RUN", run_, "A run's folder, such as OUTPUT/run-0002"); }

  Outcome Run(const Context& context) override {
    const std::string path = storage::Canonical(run_);
    const run::Folder folder = run::FolderAt(path);
    if (folder.output == path) {
      throw Error(
          ErrorKind::kUsage, "name the run to accept, such as {}",
          Printable(run::Folder{path, run::LatestRun(context.storage, path).number, true}.Path()));
    }
    run::Accept(context.storage, folder);
    return {{{"output", EscapeBytes(folder.output)}, {"run", folder.number}, {"accepted", true}},
            fmt::format("{} now means {}\n", Printable(folder.output), Printable(path))};
  }

 private:
  std::string run_;
};

}  // namespace

CommandInfo CompareInfo() {
  return {.name = "compare",
          .heading = kModelCommands,
          .summary = "Tell whether one run is better than another, image by image",
          .example = "shardline compare out/run-0001 out/run-0002",
          .common = {"layout"},
          .make = Make<CompareCommand>};
}

CommandInfo AcceptInfo() {
  return {.name = "accept",
          .heading = kModelCommands,
          .summary = "Make OUTPUT mean this run: one that was refused, or an earlier one",
          .example = "shardline accept out/run-0002",
          .common = {"json"},
          .make = Make<AcceptCommand>};
}

}  // namespace shardline::commands
