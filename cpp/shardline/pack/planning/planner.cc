#include "shardline/pack/planning/planner.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "shardline/base/hash.h"
#include "shardline/base/json/json.h"
#include "shardline/dataset/describe.h"
#include "shardline/pack/plan.h"
#include "shardline/pack/planning/classes.h"
#include "shardline/pack/planning/corrections.h"
#include "shardline/pack/planning/groups.h"
#include "shardline/pack/planning/stratify.h"
#include "shardline/pack/writing/reuse.h"
#include "shardline/source/review/review.h"
#include "shardline/storage/paths/path.h"

namespace shardline::pack {
namespace {

using dataset::Split;

void RequireImages(storage::Storage& storage, const Summary& summary, const Options& options,
                   const source::Overview& overview, const source::Settings& settings) {
  if (summary.Images().images > 0) return;
  if (!summary.first_unread.empty()) {
    throw Error(
        ErrorKind::kData,
        "{} has only images in a format that is not read, such as {}. docs/data/recipes.md shows "
        "how to pack them from Python",
        Printable(options.source.source), Printable(summary.first_unread));
  }
  std::string seen = "It is empty";
  if (!summary.first_unusable.empty()) {
    dataset::Tally unusable = summary.rejected;
    dataset::AddTally(unusable, summary.ignored);
    seen = fmt::format("Read as {}, it has {} ({}), such as {}", overview.description,
                       Counted(dataset::Total(unusable), "entry", "entries"),
                       dataset::ListTally(unusable), Printable(summary.first_unusable));
  }
  throw Error(ErrorKind::kData,
              "found no labelled images in {}. {}. Put images in a folder for each class, or give "
              "a label file, with --root if its paths start elsewhere",
              Printable(options.source.source), seen)
      .With(source::WaysToImages(storage, options.source, settings));
}

void RequireResizeChoice(const Volume& all, const Options& options) {
  constexpr std::uint64_t kLargeSource = 100'000'000'000;
  constexpr std::uint64_t kLargeImage = 1'000'000;
  if (options.resize || all.bytes <= kLargeSource || all.bytes <= all.images * kLargeImage) return;
  throw Error(ErrorKind::kUsage,
              "the source holds {} at {} an image, far more pixels than training uses. Choose "
              "--resize N (such as 320, to train at 224) or --resize keep",
              FormatBytes(all.bytes), FormatBytes(all.bytes / all.images));
}

// The listing already shows these, so nothing need be packed to find that they are too many.
void RefuseManyUnlabelled(const Plan& plan) {
  const auto unlabelled = plan.rejected.find("unlabelled");
  if (unlabelled == plan.rejected.end() || !plan.IsTooManyToReject(unlabelled->second)) return;
  // With the usual room for files that turn out to be bad.
  const std::uint64_t percent =
      std::min<std::uint64_t>((dataset::Total(plan.rejected) * 100 / plan.Inputs()) + 5, 100);
  throw Error(ErrorKind::kData,
              "{} of {} have no label, which is over --max-rejected {:g}%. They lie outside the "
              "class folders, or the label file gives them none. Label them, or leave them out",
              FormatCount(unlabelled->second), Counted(plan.Inputs(), "image"),
              plan.options.max_rejected * 100)
      .With({Giving("max_rejected", fmt::format("{}%", percent),
                    "a dataset of the labelled images; rejected.jsonl names the others")});
}

std::uint32_t ShardCount(const Volume& volume, const Options& options) {
  constexpr std::uint64_t kShardBytes = 128 << 20;
  constexpr std::uint64_t kRecordOverhead = 250;
  if (volume.images == 0) return 0;
  if (options.shards > 0) return options.shards;
  std::uint64_t bytes = volume.bytes;
  if (const std::uint64_t side = options.resize.value_or(0); side > 0) {
    // A 4:3 photo at about 3 bits a pixel as JPEG, and 12 as PNG.
    const std::uint64_t each = side * side * (options.format == image::Format::kPng ? 4 : 1) / 2;
    if (each < bytes / volume.images) bytes = each * volume.images;
  }
  bytes += volume.images * kRecordOverhead;
  return std::clamp<std::uint64_t>((bytes + kShardBytes - 1) / kShardBytes, 1, dataset::kMaxShards);
}

std::string Fingerprint(const Plan& plan, const dataset::PerSplit<std::uint32_t>& shards,
                        bool balanced, const Summary& summary) {
  Json decisive = {ContentOptions(plan.options), NamesToJson(plan.classes), plan.multi_label,
                   shards.values};
  if (balanced) decisive.push_back("balanced by label");
  return fmt::format("{:016x}", Hash(CompactJson(decisive), summary.fingerprint));
}

// The same inputs can have been split otherwise: earlier releases neither balanced labels nor gave
// each class a training image, and cuts depend on excluded images, which fingerprints leave out.
// One folder never holds both splits. Returns whether `plan` goes on with `saved`.
bool KeepSavedSplit(storage::Storage& storage, const Plan& saved, const Summary& summary,
                    bool balanced, Plan& plan) {
  const bool is_same = saved.fingerprint == plan.fingerprint;
  // --overwrite resumes only the very same plan, and only while it is unfinished.
  if (plan.options.overwrite && (!is_same || storage.Stat(plan.PathOf(dataset::kManifestFile)))) {
    return false;
  }
  if (!is_same) {
    if (!balanced || saved.fingerprint != Fingerprint(plan, saved.shards, false, summary)) {
      return false;
    }
    const auto images = [&](Split split) { return FormatCount(saved.volumes[split].images); };
    plan.warnings.push_back(fmt::format(
        "{} keeps the split that an earlier release gave it, which does not balance each label: {} "
        "in train, {} in validation and {} in test. Add --overwrite to split it anew",
        Printable(plan.options.dataset), images(Split::kTrain), images(Split::kValidation),
        images(Split::kTest)));
  }
  plan.fingerprint = saved.fingerprint;
  plan.shards = saved.shards;
  plan.volumes = saved.volumes;
  plan.cuts = saved.cuts;
  plan.promoted = saved.promoted;
  return true;
}

struct Numbering {
  std::vector<std::string> classes = {};
  std::set<std::size_t> unused = {};
};

// Those of --classes-like. A dataset that has begun keeps its own.
Numbering EarlierClasses(storage::Storage& storage, const Options& options,
                         const std::optional<Plan>& saved) {
  if (!options.classes.empty()) return {};
  if (saved && !options.overwrite) {
    return saved->options.classes_like.empty() ? Numbering() : Numbering{saved->classes};
  }
  if (options.classes_like.empty()) return {};
  return ReadJson(storage.Read({options.classes_like}).get(), Printable(options.classes_like),
                  [](const Json& json) {
                    return Numbering{NamesFromJson(json.at("classes")),
                                     json.value("untrained", std::set<std::size_t>())};
                  });
}

// New classes come last, and one that is gone leaves its number unused. But one new class in the
// place of one that has just gone is taken to be its new name.
std::vector<std::string> KeepingNumbers(std::vector<std::string> classes, Numbering numbering) {
  std::vector<std::string> earlier = std::move(numbering.classes);
  const std::set<std::string> now(classes.begin(), classes.end());
  const std::set<std::string> before(earlier.begin(), earlier.end());
  const auto is_gone = [&](const std::string& name) { return !now.contains(name); };
  if (std::ranges::all_of(earlier, is_gone)) return classes;
  std::erase_if(classes, [&](const std::string& name) { return before.contains(name); });
  std::vector<std::size_t> just_gone;
  for (std::size_t i = 0; i < earlier.size(); ++i) {
    if (is_gone(earlier[i]) && !numbering.unused.contains(i)) just_gone.push_back(i);
  }
  if (classes.size() == 1 && just_gone.size() == 1) {
    earlier[just_gone.front()] = classes.front();
  } else {
    earlier.insert(earlier.end(), classes.begin(), classes.end());
  }
  return earlier;
}

std::optional<Plan> PlanIn(storage::Storage& storage, const std::string& folder) {
  return folder.empty() ? std::nullopt : ReadSavedPlan(storage, folder);
}

}  // namespace

source::Settings SourceSettings(storage::Storage& storage, const Options& options, int ways,
                                Progress* progress) {
  source::Settings settings{
      .dataset = options.dataset, .classes = options.classes, .ways = ways, .progress = progress};
  const std::optional<Plan> saved = PlanIn(storage, options.dataset);
  settings.former_rules = !options.overwrite && saved && saved->is_former;
  return settings;
}

Plan MakePlan(storage::Storage& storage, const Options& options, const source::Overview& overview,
              Summary summary, Progress* progress) {
  const source::Settings settings = SourceSettings(storage, options, 1, progress);
  const std::optional<Plan> saved = PlanIn(storage, options.dataset);
  const auto review = [&] {
    source::ReviewListing(storage, options.source, settings,
                          {overview, summary.sample, summary.classes, summary.Images().images});
  };
  RequireImages(storage, summary, options, overview, settings);
  // What an earlier release began is left to finish, whatever we would now stop on.
  const bool may_be_former = saved && saved->is_former;
  if (!may_be_former) review();
  RefuseScatteredGroups(summary, overview, options);
  RequireResizeChoice(summary.Images(), options);
  Plan plan{.options = options,
            .layout = overview.description,
            .classes = KeepingNumbers(OrderClasses(storage, summary, options),
                                      EarlierClasses(storage, options, saved)),
            .multi_label = overview.multi_label || summary.multi_label,
            .volumes = summary.splits,
            .rejected = summary.rejected,
            .ignored = summary.ignored,
            .group_splits = std::move(summary.group_splits),
            .pattern = overview.pattern};
  const bool balanced = Stratify(summary, plan);
  for (const Split split : dataset::kSplits) {
    plan.shards[split] = ShardCount(plan.volumes[split], options);
  }
  plan.shards[Split::kTrain] = std::max(plan.shards[Split::kTrain], 1U);  // For promoted images.
  plan.fingerprint = Fingerprint(plan, plan.shards, balanced, summary);
  const bool goes_on = saved && KeepSavedSplit(storage, *saved, summary, balanced, plan);
  const bool is_former = goes_on && may_be_former;
  if (may_be_former && !goes_on) review();

  WarnOfLostClasses(summary, plan);
  WarnOfRenumbering(summary, plan);
  const std::optional<Plan> reused = PlanIn(storage, options.reuse);
  CheckCorrections(storage, summary, {saved ? saved : reused, goes_on}, settings, plan);
  PlanReuse(storage, plan);
  if (!goes_on) {
    // An image that last week's model was trained on does not come back to be tested on.
    if (reused && reused->options.seed == options.seed) plan.promoted = reused->promoted;
    PromoteImages(storage, summary, plan);
  }
  if (plan.volumes[Split::kTrain].images == 0 && !options.for_scoring) {
    throw Error(ErrorKind::kData,
                "the train split would be empty: none of the {} in {} goes there. Add training "
                "images",
                Counted(summary.Images().images, "image"), Printable(options.source.source));
  }
  plan.untrained = UntrainedClasses(summary, plan);
  if (!is_former) RequireEveryClass(summary, plan);
  if (!goes_on) RefuseManyUnlabelled(plan);
  summary.pictures.RequireFaithful(storage, plan);
  return plan;
}

}  // namespace shardline::pack
