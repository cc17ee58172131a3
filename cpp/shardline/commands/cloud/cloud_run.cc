#include "shardline/commands/cloud/cloud_run.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "shardline/commands/cloud/training_plan.h"
#include "shardline/commands/destination.h"
#include "shardline/pack/report.h"
#include "shardline/storage/paths/path.h"

namespace shardline::commands {
namespace {

// The run that the command starts or goes on with, and its dataset.
struct PackingPlan {
  run::Folder folder;
  std::string previous = {};  // The run before, when this one is new.
  pack::Plan listing = {};
  bool packed = false;
};

// The shorter side at which the evaluation crop, 7/8 of it, needs no enlarging.
int ResizeFor(run::InputSize size) { return (std::max(size.height, size.width) * 8 + 6) / 7; }

// Nor do a square photo's whole or light crops, or three quarters of its imagenet crops.
int ResizeFor(const run::TrainOptions& options) {
  if (options.head_only || options.augment == "none") return ResizeFor(options.size);
  const run::InputSize size =
      options.train_size == run::InputSize() ? options.size : options.train_size;
  double area = options.augment == "whole" ? 0.85 * 0.85 : 0.6;
  if (options.augment == "imagenet") area = 0.31;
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
  if (const Json labels = VertexOptionsToJson(vertex).at("label"); !labels.empty()) {
    flags.push_back("--labels=" + CompactJson(labels));
  }
  beam.flags.insert(beam.flags.begin(), flags.begin(), flags.end());
}

// Whether Beam's flags leave the pool that the estimates are for.
bool HasUsualPool(const BeamOptions& beam) {
  const auto changes_pool = [](const std::string& flag) {
    return std::ranges::any_of(
        std::array{"num_workers", "machine_type", "walltime", "prime"},
        [&](const char* word) { return flag.find(word) != std::string::npos; });
  };
  return !beam.max_reads_per_second && std::ranges::none_of(beam.flags, changes_pool);
}

double DataflowLimitFor(const advise::PackingEstimate& estimate, const BeamOptions& beam) {
  return HasUsualPool(beam) ? TimeLimitFor(estimate.hours) : BeamOptions().time_limit;
}

// `reads` are of single objects, which are billed.
std::string DataflowAsText(const advise::PackingRates& rates,
                           const advise::PackingEstimate& estimate, const BeamOptions& beam,
                           std::uint64_t reads) {
  if (beam.runner != "dataflow") return "";
  const std::string text =
      PlanLine("", fmt::format("about {} hours, ${}", advise::FormatRange(estimate.hours),
                               advise::FormatRange(estimate.usd)));
  const double hours = DataflowLimitFor(estimate, beam) / 3600;
  if (!HasUsualPool(beam)) {
    return text + PlanLine("", fmt::format("on your own pool, for {:g} hours at most", hours));
  }
  const double most =
      (hours * rates.most_vcpus * rates.usd_per_vcpu_hour * MostPriceFactor(beam.region)) +
      (static_cast<double>(reads) / 1000 * rates.usd_per_thousand_reads);
  return text +
         PlanLine("", fmt::format("at most ${:.2f}: it is stopped after {:g} hours", most, hours));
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

std::string PackingAsText(const advise::Catalogue& catalogue, const PackingPlan& run,
                          const BeamOptions& beam) {
  std::string text = fmt::format("Run {}", run.folder.number);
  if (!run.previous.empty()) {
    text += fmt::format(", as the source or how it is packed has changed since {}",
                        Printable(run.previous));
  }
  text += "\n";
  if (run.packed) return text + PlanLine("pack", "done already");

  const pack::Volume all = run.listing.Images();
  const int resize = run.listing.options.resize.value_or(0);
  text += PlanLine("pack", fmt::format("{} ({}) in {}, --resize {}, --runner {}",
                                       Counted(all.images, "image"), FormatBytes(all.bytes),
                                       Counted(run.listing.classes.size(), "class", "classes"),
                                       resize > 0 ? std::to_string(resize) : "keep", beam.runner));
  const auto estimate = advise::EstimatePacking(catalogue, all.images, all.bytes);
  return text + DataflowAsText(catalogue.packing, estimate, beam, all.images);
}

// Whether nothing but its price speaks for Vertex AI.
bool IsFreeToChoose(const Context& context, const options::OptionList& given,
                    const std::string& output) {
  const auto is_for_vertex = [](const options::Option& option) {
    return (option.heading == kVertexHeading || option.key == "time_limit") &&
           !option.given.empty() && option.key != "catalogue" && option.key != "label" &&
           option.key != "service_account";
  };
  // A model with a frozen backbone might lose to last week's, and be refused.
  const auto was_there = [&](const run::Folder& folder) {
    return folder.Has(context.storage, run::Item::kCloudJob);
  };
  return CloudFacts::FromJson(context.facts).can_train_here &&
         std::ranges::none_of(given.all(), is_for_vertex) &&
         std::ranges::none_of(run::RunsIn(context.storage, output), was_there);
}

// Beam's workers can compute the default model's features, and this machine can fit a head to them.
// It changes the plan if the run asks for no more, and that is cheaper or Vertex AI has no quota.
void FitHeadHereInstead(storage::Storage& storage, const advise::Catalogue& catalogue,
                        const RunRequest& request, const run::Request& train,
                        const PackingPlan& packing, Json& plan) {
  const VertexOptions& vertex = request.vertex;
  const bool needs_vertex = vertex.register_model || vertex.no_wait || vertex.spot ||
                            vertex.flex_start || !request.stage.empty();
  if (needs_vertex || !run::IsAuto(train.options) || train.options.epochs > 0) return;
  advise::Workload images = WorkloadOfListing(catalogue, packing.listing);
  run::Plan here = run::MakePlan(storage, run::Checked(storage, train), run::FactsOf({}, images));
  if (!here.options.head_only || !here.options.model.starts_with("dinov2-")) return;
  here.runtime.device = "cpu";
  if (request.beam.runner == "dataflow") RequireBuckets({here.runtime.features});
  images.images = packing.listing.Images().images;
  images.model = here.options.model;
  images.size = here.steps.size() > 1 ? run::kUsualSide : here.options.size.EquivalentSide();
  const advise::PackingEstimate estimate = advise::EstimateFeatures(catalogue, images);
  constexpr double kUsdToDownloadAGigabyte = 0.12;
  constexpr double kFeatureBytes = 20'000;
  // It reads the dataset twice: to note the images, and to look them up in the cache.
  const double read_gb = ((2 * static_cast<double>(images.bytes)) +
                          (kFeatureBytes * static_cast<double>(images.images))) /
                         1e9;
  const Json& tuning_usd = plan.at("estimate").at("usd");
  const bool has_quota = plan.at("has_quota");
  const double usd = estimate.usd.typical + (kUsdToDownloadAGigabyte * read_gb);
  if (has_quota && usd >= tuning_usd.at("typical").get<double>()) return;
  const std::string summary =
      PackingAsText(catalogue, packing, request.beam) +
      PlanLine("features", fmt::format("{}, --runner {}", images.model, request.beam.runner)) +
      DataflowAsText(catalogue.packing, estimate, request.beam, 0) +
      PlanLine("train", fmt::format("only the head, on this machine: {}",
                                    has_quota ? "that is the cheapest"
                                              : "the project has no training quota")) +
      PlanLine("", fmt::format("It downloads about {:.1f} GB, which Google bills at ${:.2f}",
                               read_gb, kUsdToDownloadAGigabyte * read_gb)) +
      PlanLine("", fmt::format("With {} {}, fine-tuning would add ${:.2f} to ${:.2f}",
                               has_quota ? "--accelerator" : "quota for",
                               plan.at("machine").at("name").get<std::string>(),
                               tuning_usd.at("low").get<double>(),
                               tuning_usd.at("high").get<double>())) +
      PlanLine("output", Printable(here.output));
  plan.update({{"train", run::PlanToJson(here)},
               {"trains_here", true},
               {"features_time_limit", DataflowLimitFor(estimate, request.beam)},
               {"summary", summary}});
}

// Leaves Beam only the options that it has a use for, and returns the checked request to train.
run::Request CheckRun(storage::Storage& storage, const advise::Catalogue& catalogue,
                      RunRequest& request) {
  RequireBucket(request.output, "OUTPUT");
  for (const std::string& path : source::SourcesIn(request.job.pack.source)) {
    if (!storage::AsFolder(request.output).starts_with(storage::AsFolder(path))) continue;
    throw Error(ErrorKind::kUsage,
                "{} is inside the source, where its files would pass for a class. Put it elsewhere",
                Printable(request.output));
  }
  // These three are for the training job.
  request.job.pack.dry_run = false;
  request.beam.no_wait = false;
  if (request.beam.runner != "dataflow") request.beam.wheel.clear();

  const PackAndTrain job = request.job.In({request.output});
  run::Request train = CheckTraining(storage, catalogue, job.train, request.vertex);
  Check(request.beam, job.pack);
  if (request.beam.runner == "dataflow") PassOnToDataflow(request.vertex, request.beam);
  return train;
}

// It suits the model that photos would get on `device`. `saved` is the latest run's plan.
int DefaultResize(storage::Storage& storage, const run::Request& train, advise::Kind device,
                  const std::optional<pack::Plan>& saved) {
  run::Choice choice = run::ChooseOptions(storage, train, {.device = device, .offline = true});
  if (!choice.steps.empty())
    choice.options.size = std::ranges::max(train.options.size, run::InputSize{run::kUsualSide}, {},
                                           &run::InputSize::EquivalentSide);
  if (!saved) return ResizeFor(choice.options);
  // The same images are not packed again because --model auto now chooses otherwise, or because
  // release 0.1.0 allowed only for the evaluation crop.
  const int resize = saved->options.resize.value_or(0);
  const int former_resize = ResizeFor(choice.options.size);
  return !choice.reason.empty() || resize == former_resize ? resize : ResizeFor(choice.options);
}

PackingPlan ChoosePacking(const Context& context, const RunRequest& request,
                          const run::Folder& latest, const std::optional<pack::Plan>& saved) {
  storage::Storage& storage = context.storage;
  const bool overwrite = request.job.pack.overwrite;
  PackingPlan plan{.folder = latest};
  if (request.stage == "train") {
    if (!saved || !latest.IsPacked(storage)) {
      throw Error(ErrorKind::kData, "{} is not packed yet. Run --stage pack first",
                  Printable(latest.Path(run::Item::kDataset)));
    }
    plan.listing = *saved;
  } else {
    plan.listing = PlanPacking(context, request.job.ContinuingIn(storage, latest).pack);
    plan.folder =
        run::ChooseRun(storage, latest, overwrite ? std::nullopt : std::optional(plan.listing),
                       request.job.StartsAfresh());
  }
  if (plan.folder.number != latest.number) plan.previous = latest.Path();
  plan.packed = !overwrite && plan.folder.IsPacked(storage) && plan.folder.SavedPlan(storage);
  return plan;
}

// The plan for training, with that for packing as its "run".
Json PlanRun(const Context& context, const advise::Catalogue& catalogue, const run::Request& train,
             const options::OptionList& given, RunRequest request) {
  storage::Storage& storage = context.storage;
  pack::Options& asked = request.job.pack;
  const run::Folder latest = run::LatestRun(storage, request.output);
  const std::optional<pack::Plan> saved =
      asked.overwrite ? std::nullopt : latest.SavedPlan(storage);
  if (!asked.resize) {
    asked.resize =
        DefaultResize(storage, train, MachineAskedFor(catalogue, request.vertex).kind, saved);
  }
  PackingPlan packing = ChoosePacking(context, request, latest, saved);
  const PackAndTrain job = request.job.ReusingIn(storage, packing.folder);
  // A new run may differ from the last.
  packing.listing.options.progressive = job.pack.progressive;
  const TrainingPlan training = PlanTraining(storage, catalogue, job.train, request.vertex,
                                             WorkloadOfListing(catalogue, packing.listing),
                                             CloudFacts::FromJson(context.facts));

  BeamOptions& beam = request.beam;
  Json plan = TrainingPlanToJson(training, PackingAsText(catalogue, packing, beam));
  const pack::Volume all = packing.listing.Images();
  plan["read_gb"] = packing.packed ? 0 : static_cast<double>(all.bytes) / 1e9;  // Of the source.
  if (!training.has_quota || IsFreeToChoose(context, given, request.output)) {
    FitHeadHereInstead(storage, catalogue, request, job.train, packing, plan);
  }
  beam.time_limit =
      DataflowLimitFor(advise::EstimatePacking(catalogue, all.images, all.bytes), beam);
  Json listing = pack::ReportAsJson({.plan = packing.listing});
  listing["dataset"] = EscapeBytes(job.pack.dataset);
  plan["run"] = {{"root", EscapeBytes(request.output)},
                 {"number", packing.folder.number},
                 {"previous", EscapeBytes(packing.previous)},
                 {"packed", packing.packed},
                 {"listing", listing},
                 {"options", pack::OptionsToJson(job.pack)},
                 {"beam_job", DescribeBeamJob(context, beam, job.pack).value_or(Json())},
                 {"stage", request.stage}};
  return plan;
}

// The command as typed or configured, for a pipeline's steps.
std::vector<std::string> ArgumentsForPipeline(const options::OptionList& list) {
  const std::set<std::string> launchers_own = {
      "config",   "dry_run",        "emit_pipeline", "json",  "no_wait",
      "package",  "requirements",   "stage",         "wheel", "yes",
      "job_spec", "pipeline_image", "package_data"};
  const std::set<std::string> refused = {"catalogue", "overwrite", "restart"};
  std::vector<std::string> arguments;
  std::vector<std::string> positionals = {"--"};
  for (const options::Option& option : list.all()) {
    if (option.given.empty() || launchers_own.contains(option.key)) continue;
    if (refused.contains(option.key)) {
      if (option.write() == false) continue;
      throw Error(ErrorKind::kUsage, "a pipeline cannot repeat {}. Leave it out", option.Name());
    }
    for (const std::string& value : option.given) {
      if (option.positional) {
        positionals.push_back(value);
      } else {
        arguments.push_back(fmt::format("{}={}", option.Name(), value));
      }
    }
  }
  arguments.insert(arguments.end(), positionals.begin(), positionals.end());
  return arguments;
}

}  // namespace

Outcome RunInCloud(const Context& context, const options::OptionList& given,
                   const KeptOptions& kept, RunRequest request) {
  if (!given.Given("runner")) request.beam.runner = "dataflow";
  const advise::Catalogue catalogue = advise::LoadCatalogue(request.vertex.catalogue);
  const run::Request train = CheckRun(context.storage, catalogue, request);
  if (!request.pipeline.empty()) {  // Its steps do the planning.
    RefuseSourceByName({request.output, "OUTPUT"});
    for (const std::string& path : source::SourcesIn(request.job.pack.source)) {
      RequireBucket(path, "A pipeline's SOURCE");
    }
    return HandOver(Describe(context, "pipeline",
                             {{"output", EscapeBytes(request.output)},
                              {"model", EscapeBytes(train.options.model)},
                              {"vertex", VertexOptionsToJson(request.vertex)},
                              {"file", JobPath(request.pipeline)},
                              {"image", request.pipeline_image},
                              {"arguments", NamesToJson(ArgumentsForPipeline(given))}}));
  }
  if (context.facts.is_null()) return AskForFacts(context, "run", catalogue, request.vertex);
  return kept.Around(context, request.output, request.job, [&] {
    Check(request.beam, request.job.In({request.output}).pack);  // With the options that were kept.
    RefuseSource(context.storage, {request.output, "OUTPUT"}, request.job.pack.source);
    return Outcome{PlanRun(context, catalogue, train, given, request)};
  });
}

}  // namespace shardline::commands
