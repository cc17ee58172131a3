#include "shardline/job/cloud/run_plan.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "shardline/job/cloud/replan.h"
#include "shardline/pack/report.h"
#include "shardline/storage/paths/path.h"

namespace shardline::job {
namespace {

// The shorter side at which the evaluation crop, 7/8 of it, needs no enlarging.
int ResizeFor(run::InputSize size) { return (std::max(size.height, size.width) * 8 + 6) / 7; }

// Nor do a square photo's light crops, or three quarters of its imagenet crops.
int ResizeFor(const run::TrainOptions& options) {
  if (options.head_only || options.augment == "none") return ResizeFor(options.size);
  const run::InputSize size =
      options.train_size == run::InputSize() ? options.size : options.train_size;
  const double area = options.augment == "light" ? 0.6 : 0.31;
  const double side = std::ceil(std::max(size.height, size.width) / std::sqrt(area));
  return std::max(ResizeFor(options.size), static_cast<int>(side));
}

// Defaults go first, as of two flags with one name Beam takes the later.
void PassOnToDataflow(const VertexOptions& vertex, BeamOptions& beam) {
  if (ParseUnsigned(beam.project)) {
    throw Error(ErrorKind::kUsage,
                "Dataflow needs the project's id, not its number. `gcloud projects "
                "describe {} --format='value(projectId)'` prints it",
                beam.project);
  }
  std::vector<std::string> flags;
  if (!vertex.service_account.empty()) {
    flags.push_back("--service_account_email=" + vertex.service_account);
  }
  if (const Json labels = VertexOptionsToJson(vertex).at("labels"); !labels.empty()) {
    flags.push_back("--labels=" + CompactJson(labels));
  }
  beam.flags.insert(beam.flags.begin(), flags.begin(), flags.end());
}

pack::Volume AllOf(const pack::Plan& listing) {
  pack::Volume all;
  for (const pack::Volume& split : listing.volumes.values) all.Add(split);
  return all;
}

// Seconds, or 0 where Beam's flags have changed the pool that the estimate is for.
double PackingTimeLimit(const advise::Catalogue& catalogue, const RunPlan& run,
                        const BeamOptions& beam) {
  const auto changes_pool = [](const std::string& flag) {
    return std::ranges::any_of(
        std::array{"num_workers", "machine_type", "walltime", "prime"},
        [&](const char* word) { return flag.find(word) != std::string::npos; });
  };
  if (beam.runner != "dataflow" || beam.max_reads_per_second ||
      std::ranges::any_of(beam.flags, changes_pool)) {
    return 0;
  }
  const pack::Volume all = AllOf(run.listing);
  return TimeLimitFor(advise::EstimatePacking(catalogue, all.images, all.bytes).hours);
}

// From the listing alone, so that a run started again chooses the same machine and batch.
advise::Workload WorkloadOfListing(const advise::Catalogue& catalogue, const pack::Plan& plan) {
  const pack::Volume& train = plan.volumes[dataset::Split::kTrain];
  const double pixels = static_cast<double>(train.bytes) / static_cast<double>(train.images) /
                        catalogue.assumptions.jpeg_bytes_per_pixel;
  const int height = std::max(1, static_cast<int>(std::sqrt(pixels * 3 / 4)));
  const advise::Workload photos = {
      .images = train.images,
      .validation_images = plan.volumes[dataset::Split::kValidation].images,
      .image_width = height * 4 / 3,
      .image_height = height,
      .bytes = train.bytes};
  const int resize = plan.options.resize.value_or(0);
  return resize > 0 ? advise::Resized(catalogue, photos, resize) : photos;
}

std::string PackingAsText(const advise::Catalogue& catalogue, const RunPlan& run,
                          const BeamOptions& beam) {
  std::string text = fmt::format("Run {}", run.folder.number);
  if (!run.previous.empty()) {
    text += fmt::format(", as the source or how it is packed has changed since {}",
                        Printable(run.previous));
  }
  text += "\n";
  if (run.packed) return text + PlanLine("pack", "done already");

  const pack::Volume all = AllOf(run.listing);
  const int resize = run.listing.options.resize.value_or(0);
  text += PlanLine("pack", fmt::format("{} ({}) in {}, --resize {}, --runner {}",
                                       Counted(all.images, "image"), FormatBytes(all.bytes),
                                       Counted(run.listing.classes.size(), "class", "classes"),
                                       resize > 0 ? std::to_string(resize) : "keep", beam.runner));
  if (beam.runner != "dataflow") return text;
  const auto estimate = advise::EstimatePacking(catalogue, all.images, all.bytes);
  text += PlanLine("", fmt::format("about {} hours, ${}", advise::FormatRange(estimate.hours),
                                   advise::FormatRange(estimate.usd)));
  const double hours = PackingTimeLimit(catalogue, run, beam) / 3600;
  if (hours == 0) return text + PlanLine("", "with no time limit, as you have set Dataflow's pace");
  const advise::PackingRates& rates = catalogue.packing;
  const double most = (hours * rates.most_vcpus * rates.usd_per_vcpu_hour) +
                      (static_cast<double>(all.images) / 1000 * rates.usd_per_thousand_reads);
  return text +
         PlanLine("", fmt::format("at most ${:.2f}: it is stopped after {:g} hours", most, hours));
}

}  // namespace

TrainingPlan Prepare(const Context& context, const advise::Catalogue& catalogue, CloudRun& run) {
  RequireBucket(run.output, "OUTPUT");
  const run::Folder first{run.output};
  const run::Request train = run.job.In(first).train;
  for (const std::string& path : source::SourcesIn(run.job.pack.source)) {
    if (!storage::AsFolder(run.output).starts_with(storage::AsFolder(path))) continue;
    throw Error(ErrorKind::kUsage,
                "{} is inside the source, where its files would pass for a class. Put it elsewhere",
                Printable(run.output));
  }
  run::Request anywhere = train;
  VertexOptions provisional = run.vertex;
  if (provisional.ChoosesAccelerator()) {
    provisional.accelerator = "cpu";
    anywhere.runtime.device = "auto";
  }
  TrainingPlan plan = PlanTraining(context.storage, catalogue, anywhere, provisional, std::nullopt);

  pack::Options& pack = run.job.pack;
  run.keeps_resize = !pack.resize && !plan.train.reason.empty();
  // A model that is still to be chosen may come to run on a GPU.
  const bool open = run.keeps_resize && run.vertex.ChoosesAccelerator();
  const run::TrainOptions largest =
      open ? run::WithRecipe(run::ChooseModel(train.options, {advise::Kind::kGpu}).options, "")
           : plan.train.options;
  if (!pack.resize) {
    pack.resize = ResizeFor(largest);
    run.former_resize = ResizeFor(largest.size);
  }
  // These three are for the training job.
  pack.dry_run = false;
  run.beam.no_wait = false;
  if (run.beam.runner != "dataflow") run.beam.wheel.clear();
  Check(run.beam, run.job.In(first).pack);
  if (run.beam.runner == "dataflow") PassOnToDataflow(run.vertex, run.beam);
  return plan;
}

RunPlan PlanRun(const Context& context, const advise::Catalogue& catalogue, CloudRun run) {
  storage::Storage& storage = context.storage;
  const bool overwrite = run.job.pack.overwrite;
  const run::Folder latest = run::LatestRun(storage, run.output);
  const std::optional<pack::Plan> saved = overwrite ? std::nullopt : latest.SavedPlan(storage);
  if (saved) {
    const int resize = saved->options.resize.value_or(0);
    if (run.keeps_resize || (resize > 0 && resize == run.former_resize))
      run.job.pack.resize = resize;
  }
  RunPlan plan{.folder = latest};
  if (run.stage == "train") {
    if (!saved || !latest.IsPacked(storage)) {
      throw Error(ErrorKind::kData, "{} is not packed yet. Run --stage pack first",
                  Printable(latest.Path(run::Item::kDataset)));
    }
    plan.listing = *saved;
  } else {
    plan.listing = PlanPacking(context, run.job.ContinuingIn(storage, latest).pack);
    plan.folder = overwrite ? latest : run::ChooseRun(storage, latest, plan.listing);
  }
  if (plan.folder.number != latest.number) plan.previous = latest.Path();
  plan.packed = !overwrite && plan.folder.IsPacked(storage) && plan.folder.SavedPlan(storage);

  const PackAndTrain job = run.job.ReusingIn(storage, plan.folder);
  plan.pack = job.pack;
  plan.asked = job.train;
  plan.listing.options.progressive = job.pack.progressive;  // A new run may differ from the last.
  plan.training = PlanTraining(storage, catalogue, job.train, run.vertex,
                               WorkloadOfListing(catalogue, plan.listing));
  return plan;
}

Json DescribeRun(const Context& context, const advise::Catalogue& catalogue, const CloudRun& run,
                 const RunPlan& plan, const options::OptionList& given) {
  const std::string preface = PackingAsText(catalogue, plan, run.beam);
  Json description = DescribePlan(context, "run", plan.training, preface);
  if (!given.all().empty()) {
    AllowReplanning(description, given, catalogue, plan.asked,
                    WorkloadOfListing(catalogue, plan.listing), preface);
  }
  BeamOptions beam = run.beam;
  if (const double limit = PackingTimeLimit(catalogue, plan, beam); limit > 0) {
    beam.flags.push_back(fmt::format(
        "--dataflow_service_options=max_workflow_runtime_walltime_seconds={:.0f}", limit));
  }
  Json listing = pack::ReportAsJson({.plan = plan.listing});
  listing["dataset"] = EscapeBytes(plan.pack.dataset);
  description["run"] = {{"root", EscapeBytes(run.output)},
                        {"number", plan.folder.number},
                        {"previous", EscapeBytes(plan.previous)},
                        {"packed", plan.packed},
                        {"listing", listing},
                        {"options", pack::OptionsToJson(plan.pack)},
                        {"beam_job", DescribeBeamJob(context, beam, plan.pack).value_or(Json())},
                        {"stage", run.stage},
                        {"yes", run.yes}};
  return description;
}

}  // namespace shardline::job
