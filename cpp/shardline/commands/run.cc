#include "shardline/commands/cloud/cloud_run.h"
#include "shardline/commands/commands.h"
#include "shardline/commands/demo_images.h"
#include "shardline/commands/destination.h"
#include "shardline/commands/kept_options.h"
#include "shardline/pack/report.h"
#include "shardline/storage/paths/path.h"

namespace shardline::commands {
namespace {

// `packed` is the dataset's report, if that is known to be complete and up to date.
Outcome PackForTraining(const Context& context, const PackAndTrain& work,
                        const std::optional<pack::Report>& packed = {}) {
  // A wrong option should not wait for a long pack to end.
  Json description = DescribeRequest(context, "train", work.train);
  run::FolderAt(work.train.output).RequireOurs(context.storage);
  if (const std::string& pile = work.train.options.pile;
      !pile.empty() && !HoldsDataset(context.storage, pile)) {
    throw Error(ErrorKind::kUsage, "--pile {} is not packed. Use `shardline train`, which packs it",
                Printable(pile));
  }
  Outcome outcome = packed ? Outcome{pack::ReportAsJson(*packed), pack::ReportAsText(*packed)}
                           : PackHere(context, work.pack);
  if (work.pack.dry_run) return outcome;
  context.progress.Note(TrimSpace(outcome.text));
  description["pack"] = outcome.json;
  return HandOver(description);
}

class RunCommand final : public Command {
 public:
  RunCommand() {
    options::OptionList& list = options();
    AddPath("SOURCE", run_.job.pack.source.source,
            "The images: a folder for each class, a label file, a zip or tar, or shards");
    AddPath("OUTPUT", run_.output,
            "A folder or gs:// path for the dataset, the model and its metrics");
    run_.job.Declare(list);
    kept_.Declare(list);
    run_.beam.Declare(list);
    run_.vertex.Declare(list);
    list.Add("stage", run_.stage, options::Choice({"pack", "train"}),
             "Only pack, or only train on what was packed last");
    list.Add("emit_pipeline", run_.pipeline, options::TypedPath("FILE"),
             "Write this run as a Vertex AI Pipelines definition, and start nothing");
    list.Add("pipeline_image", run_.pipeline_image, options::Text("URI"),
             "A container image with Shardline, for the pipeline's steps (default: install it at "
             "start)");
    list.At("project").help = "Run in this Google Cloud project instead of on this machine";
    list.At("runner").help = "Where to pack when --project is given (default dataflow)";
    list.At("dry_run").help = "Show how the images would be read and split, and start nothing";
    list.At("resize").help =
        "Shrink larger images until their shorter side is N pixels (default keep; with --project, "
        "to suit the model)";
    list.At("no_wait").help = "Return once the training job has been accepted";
  }

  Outcome Run(const Context& context) override {
    run_.output = storage::Canonical(run_.output);
    return run_.beam.project.empty() ? RunHere(context)
                                     : RunInCloud(context, options(), kept_, run_);
  }

 private:
  Outcome RunHere(const Context& context) {
    RefuseCloudOptions();
    return kept_.Around(context, run_.output, run_.job, [&] { return ChooseAndRun(context); });
  }

  Outcome ChooseAndRun(const Context& context) {
    RefuseSource(context.storage, {run_.output, "OUTPUT"}, run_.job.pack.source);
    const run::Folder latest = run::LatestRun(context.storage, run_.output);
    std::optional<pack::Plan> listed;
    const pack::Options& asked = run_.job.pack;
    if (!asked.overwrite && latest.SavedPlan(context.storage)) {
      listed = PlanPacking(context, run_.job.ContinuingIn(context.storage, latest).pack);
    }
    const run::Folder folder =
        run::ChooseRun(context.storage, latest, listed, run_.job.StartsAfresh());
    std::optional<pack::Report> packed;
    if (listed && !asked.dry_run && folder.Has(context.storage, run::Item::kMetrics) &&
        folder.IsPacked(context.storage)) {
      listed->options.dry_run = false;
      packed = {*listed, dataset::Open(context.storage, listed->options.dataset), true};
    }
    if (folder.number != latest.number && !run_.job.StartsAfresh()) {
      context.progress.Note(
          fmt::format("The source or how it is packed has changed since {}. The new run is in {}",
                      Printable(latest.Path()), Printable(folder.Path())));
    }
    return PackForTraining(context, run_.job.ReusingIn(context.storage, folder), packed);
  }

  void RefuseCloudOptions() {
    if (!run_.beam.flags.empty()) {
      throw Error(ErrorKind::kUsage,
                  "unexpected argument '{}': give the sources and OUTPUT side by side. Beam's "
                  "flags need --project",
                  Printable(run_.beam.flags.front()));
    }
    for (const options::Option& option : options().all()) {
      const bool for_cloud = option.heading == kVertexHeading || option.key == "project" ||
                             (option.key == "runner" && run_.beam.runner != "local");
      if (!for_cloud || option.given.empty() || option.write() == false) continue;
      throw Error(ErrorKind::kUsage, "{} needs a Google Cloud project: give --project ID",
                  option.Name());
    }
  }

  RunRequest run_;
  KeptOptions kept_;
};

class DemoCommand final : public Command {
 public:
  DemoCommand() {
    AddPath("DIR", folder_, "Where it all goes (default shardline-demo)").required = false;
    job_.Declare(options());
  }

  Outcome Run(const Context& context) override {
    const run::Folder folder{storage::Canonical(folder_)};
    job_.pack.source.source = storage::Join(folder.Path(), "images");
    context.progress.Note(fmt::format("Drawing shapes, and a few bad files, in {}",
                                      Printable(job_.pack.source.source)));
    WriteDemoImages(context.storage, job_.pack.source.source);
    return PackForTraining(context, job_.In(folder));
  }

 private:
  std::string folder_ = "shardline-demo";
  PackAndTrain job_ = {
      .train = {.options = {.model = "small", .epochs = 12, .size = {32}, .batch_size = 32}}};
};

}  // namespace

CommandInfo RunInfo() {
  return {
      .name = "run",
      .heading = kFirstCommands,
      .summary = "Pack images and train a classifier on them, here or on Google Cloud",
      .example =
          "shardline run photos/ out/\n"
          "  shardline run gs://photos/raw gs://photos/out --project PROJECT --region us-central1",
      .common = {"model", "epochs", "size", "split", "layout", "dry_run", "project", "region"},
      .make = Make<RunCommand>};
}

CommandInfo DemoInfo() {
  return {.name = "demo",
          .heading = kFirstCommands,
          .summary = "Try it all on generated images, with no download",
          .example = "shardline demo",
          .common = {"epochs"},
          .make = Make<DemoCommand>};
}

}  // namespace shardline::commands
