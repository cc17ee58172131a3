#include "shardline/pack/planning/plan.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "shardline/base/hash.h"
#include "shardline/base/json/json.h"
#include "shardline/dataset/describe.h"
#include "shardline/pack/planning/hashing.h"
#include "shardline/pack/planning/stratify.h"
#include "shardline/pack/writing/reuse.h"
#include "shardline/source/review/review.h"
#include "shardline/source/selection/exclusions.h"
#include "shardline/storage/paths/path.h"

namespace shardline::pack {
namespace {

using dataset::Split;

void RequireImages(storage::Storage& storage, const Summary& summary, const Options& options,
                   const source::Overview& overview, const source::Job& job) {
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
      .With(source::WaysToImages(storage, options.source, job));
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

std::vector<std::string> OrderClasses(storage::Storage& storage, const Summary& summary,
                                      const Options& options) {
  std::vector<std::string> fixed;
  if (!options.classes.empty()) {
    fixed = source::ReadClassList(storage, options.classes, options.source.encoding);
  }
  const std::set<std::string_view> known(fixed.begin(), fixed.end());
  std::vector<std::string> others;
  for (const auto& [name, count] : summary.classes) {
    if (!known.contains(name)) others.push_back(name);
  }
  if (options.classes.empty()) {
    if (summary.class_numbers.size() != others.size()) return others;
    std::ranges::stable_sort(others, {},
                             [&](const auto& name) { return summary.class_numbers.at(name); });
    return others;
  }
  if (others.empty()) return fixed;
  throw Error(ErrorKind::kData, "{} lacks {} that the source uses: {}. Add a line for each",
              Printable(options.classes), Counted(others.size(), "class", "classes"),
              dataset::ListNames(others));
}

void WarnOfRenumbering(const Summary& summary, Plan& plan) {
  if (!plan.options.classes.empty()) return;
  for (std::int64_t id = 0; id < std::ssize(plan.classes); ++id) {
    const auto theirs = summary.class_numbers.find(plan.classes[id]);
    if (theirs == summary.class_numbers.end() || theirs->second == id) continue;
    plan.warnings.push_back(fmt::format(
        "class ids are not the source's, as ours run from 0 without gaps: {} {} is now {}",
        Printable(theirs->first), theirs->second, id));
    return;
  }
}

void WarnOfLostClasses(const Summary& summary, Plan& plan) {
  std::vector<std::string> lost;
  for (const auto& [name, count] : summary.lost_classes) {
    if (!summary.classes.contains(name)) lost.push_back(name);
  }
  if (lost.empty()) return;
  plan.warnings.push_back(fmt::format("{} lost, as every image was rejected: {}. {} says why",
                                      Counted(lost.size(), "class is", "classes are"),
                                      dataset::ListNames(lost), dataset::kRejectedFile));
}

void WarnOfOddRelabelling(std::size_t named, const Summary& summary, Plan& plan) {
  if (summary.relabelled < named) {
    plan.warnings.push_back(
        fmt::format("--relabel names {}, but only {} matched. Paths are relative to the source, as "
                    "audit shows them",
                    Counted(named, "path"), FormatCount(summary.relabelled)));
  }
  std::vector<std::string> made;
  for (const auto& [name, count] : summary.new_labels) {
    if (summary.classes.at(name) == count) made.push_back(name);
  }
  if (made.empty()) return;
  plan.warnings.push_back(fmt::format("only --relabel has the class {}. Check its spelling",
                                      dataset::ListNames(made, 5)));
}

void WarnOfIdleExclusions(std::size_t named, Plan& plan) {
  const auto tally = plan.ignored.find(std::string(source::kExcludedReason));
  const std::uint64_t excluded = tally == plan.ignored.end() ? 0 : tally->second;
  if (excluded >= named) return;
  plan.warnings.push_back(fmt::format(
      "--exclude names {}, but only {} matched. Paths are relative to the source, as in the "
      "records' image/filename",
      Counted(named, "path"), FormatCount(excluded)));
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

Split SplitOf(const source::Entry& entry, const Plan& plan) {
  // Train is the one split sure to have a task.
  if (entry.kind != source::EntryKind::kImage) return Split::kTrain;
  if (const auto named = NamedSplit(entry, plan.options)) return *named;
  if (const auto pinned = plan.group_splits.find(entry.group); pinned != plan.group_splits.end()) {
    return pinned->second;
  }
  const std::uint64_t hash = SplitHash(entry, plan.options);
  if (!plan.options.stratify) return SplitByShares(hash, plan.options);
  return SplitByCuts(hash, plan.cuts.at(Stratum(entry)));
}

std::string Fingerprint(const Plan& plan, const dataset::PerSplit<std::uint32_t>& shards,
                        bool balanced, const Summary& summary) {
  Json decisive = {ContentOptions(plan.options), NamesToJson(plan.classes), plan.multi_label,
                   shards.values};
  if (balanced) decisive.push_back("balanced by label");
  return fmt::format("{:016x}", Hash(CompactJson(decisive), summary.fingerprint));
}

// The same inputs can have been cut elsewhere: the first release did not balance labels, and cuts
// depend on excluded images, which fingerprints leave out. One folder never holds both splits.
void KeepSavedSplit(storage::Storage& storage, const Summary& summary, bool balanced, Plan& plan) {
  const auto fingerprint = ReadSavedFingerprint(storage, plan.options.dataset);
  // --overwrite resumes only the very same plan, and only while it is unfinished.
  const bool replaces =
      plan.options.overwrite &&
      (fingerprint != plan.fingerprint || storage.Stat(plan.PathOf(dataset::kManifestFile)));
  std::optional<Plan> saved =
      fingerprint && !replaces ? ReadSavedPlan(storage, plan.options.dataset) : std::nullopt;
  if (!saved) return;
  if (saved->fingerprint != plan.fingerprint) {
    if (!balanced || saved->fingerprint != Fingerprint(plan, saved->shards, false, summary)) return;
    const auto images = [&](Split split) { return FormatCount(saved->volumes[split].images); };
    plan.warnings.push_back(fmt::format(
        "{} keeps the split that an earlier release gave it, which does not balance each label: {} "
        "in train, {} in validation and {} in test. Add --overwrite to split it anew",
        Printable(plan.options.dataset), images(Split::kTrain), images(Split::kValidation),
        images(Split::kTest)));
  }
  plan.fingerprint = saved->fingerprint;
  plan.shards = saved->shards;
  plan.volumes = saved->volumes;
  plan.cuts = std::move(saved->cuts);
}

}  // namespace

std::uint64_t Plan::Inputs() const {
  std::uint64_t inputs = dataset::Total(rejected);
  for (const Volume& volume : volumes.values) inputs += volume.images;
  return inputs;
}

std::string Plan::PathOf(std::string_view file) const {
  return storage::Join(options.dataset, file);
}

Plan MakePlan(storage::Storage& storage, const Options& options, const source::Overview& overview,
              Summary summary, Progress* progress) {
  const source::Job job{
      .dataset = options.dataset, .classes = options.classes, .progress = progress};
  RequireImages(storage, summary, options, overview, job);
  source::ReviewListing(storage, options.source, job,
                        {overview, summary.sample, summary.classes, summary.Images().images});
  RequireResizeChoice(summary.Images(), options);
  Plan plan{.options = options,
            .layout = overview.description,
            .classes = OrderClasses(storage, summary, options),
            .multi_label = overview.multi_label || summary.multi_label,
            .volumes = summary.splits,
            .rejected = summary.rejected,
            .ignored = summary.ignored,
            .group_splits = std::move(summary.group_splits),
            .pattern = overview.pattern};
  const bool balanced = Stratify(summary, plan);
  if (plan.volumes[Split::kTrain].images == 0) {
    throw Error(ErrorKind::kData,
                "the train split would be empty: none of the {} in {} goes there. Add training "
                "images, or use --split train=1 if the source names no splits",
                Counted(summary.Images().images, "image"), Printable(options.source.source));
  }
  for (const Split split : dataset::kSplits) {
    plan.shards[split] = ShardCount(plan.volumes[split], options);
  }
  plan.fingerprint = Fingerprint(plan, plan.shards, balanced, summary);
  if (!plan.cuts.empty() && !options.dataset.empty()) {
    KeepSavedSplit(storage, summary, balanced, plan);
  }
  WarnOfLostClasses(summary, plan);
  WarnOfRenumbering(summary, plan);
  WarnOfIdleExclusions(overview.exclusions, plan);
  WarnOfOddRelabelling(overview.relabelled, summary, plan);
  PlanReuse(storage, plan);
  summary.pictures.RequireFaithful(storage, plan);
  return plan;
}

dataset::ShardId Assign(const source::Entry& entry, const Plan& plan) {
  const Split split = SplitOf(entry, plan);
  const std::uint32_t count = plan.shards[split];
  return {split, static_cast<std::uint32_t>(ScaleHash(PlaceHash(entry, plan.options), count)),
          count};
}

}  // namespace shardline::pack
