#include "shardline/pack/planning/classes.h"

#include <algorithm>
#include <set>
#include <span>

#include "shardline/base/text/text.h"
#include "shardline/base/threads/thread_pool.h"
#include "shardline/dataset/describe.h"
#include "shardline/pack/writing/converter.h"
#include "shardline/source/listing/entry_codec.h"
#include "shardline/source/text/lines.h"

namespace shardline::pack {
namespace {

using dataset::Split;

// A class that has few training images, if any.
struct RareClass {
  std::string name;
  std::vector<source::Entry> images;  // Those in train, then those that may go there.
  std::size_t in_train = 0;
  std::size_t chosen = 0;  // The one to rely on.
};

dataset::Tally StratifiedInTrain(const Summary& summary, const Plan& plan) {
  dataset::Tally counts;
  for (const auto& [stratum, hashes] : summary.strata) {
    const auto& cuts = plan.cuts.at(stratum);
    const auto count = std::ranges::count_if(hashes, [&](std::uint64_t hash) {
      return SplitByCuts(hash, cuts) == Split::kTrain || plan.promoted.contains(hash);
    });
    for (const std::string_view label : SplitText(stratum, '\n'))
      counts[std::string(label)] += count;
  }
  return counts;
}

// Those whose training images are all among their candidates.
std::vector<RareClass> RareClasses(const Summary& summary, const Plan& plan) {
  dataset::Tally stratified = StratifiedInTrain(summary, plan);
  std::vector<RareClass> classes;
  for (const auto& [name, candidates] : summary.candidates) {
    if (candidates.best.empty()) continue;
    RareClass rare{name};
    for (const auto& [rank, encoded] : candidates.best) {
      source::Entry entry = source::DecodeEntry(encoded);
      if (SplitOf(entry, plan) == Split::kTrain) {
        rare.images.insert(rare.images.begin() + rare.in_train++, std::move(entry));
      } else if (!plan.group_splits.contains(entry.group)) {
        rare.images.push_back(std::move(entry));
      }
    }
    const bool has_others =
        plan.options.stratify && candidates.in_train + stratified[name] > rare.in_train;
    if (!has_others) classes.push_back(std::move(rare));
  }
  return classes;
}

void ChooseGoodImages(storage::Storage& storage, const Plan& plan,
                      std::vector<RareClass>& classes) {
  // Beyond this, reading on one machine would hold up the job. The commit still checks them all.
  constexpr std::size_t kMostRead = 2000;
  constexpr int kAtOnce = 16;
  std::vector<RareClass*> with_choice;
  for (RareClass& rare : classes) {
    const bool has_choice = rare.images.size() > std::max<std::size_t>(rare.in_train, 1);
    if (has_choice && with_choice.size() < kMostRead) with_choice.push_back(&rare);
  }
  if (with_choice.empty()) return;
  Converter converter(storage, plan);
  ParallelFor(with_choice.size(), kAtOnce, [&](std::size_t i) {
    RareClass& rare = *with_choice[i];
    bool has_good = false;
    for (std::size_t j = 0; j < rare.images.size(); ++j) {
      const source::Entry& entry = rare.images[j];
      const Converted converted = entry.path.empty() ? Converted() : converter.Start(entry).get();
      if (converted.rejection) continue;
      // An image of the earlier dataset leaves its split only if no new one can.
      const bool is_ideal = j < rare.in_train || !converted.reused;
      if (is_ideal || !has_good) rare.chosen = j;
      if (is_ideal) return;
      has_good = true;
    }
  });
}

// Of a large group, only the candidates are counted as moved. Only a dry run shows that.
void CountAsMoved(const std::vector<RareClass>& classes, const Plan& before, Plan& plan) {
  std::set<std::string_view> counted;
  for (const RareClass& rare : classes) {
    for (const source::Entry& entry : rare.images) {
      const Split from = SplitOf(entry, before);
      Volume& volume = plan.volumes[from];
      if (from == SplitOf(entry, plan) || volume.images == 0) continue;
      if (!counted.insert(entry.name).second) continue;
      const Volume image{1, std::min(entry.size, volume.bytes)};
      volume = {volume.images - 1, volume.bytes - image.bytes};
      plan.volumes[Split::kTrain].Add(image);
    }
  }
}

std::vector<std::string> LostClasses(const Summary& summary) {
  std::vector<std::string> lost;
  for (const auto& [name, count] : summary.lost_classes) {
    if (!summary.classes.contains(name)) lost.push_back(name);
  }
  return lost;
}

}  // namespace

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

void PromoteImages(storage::Storage& storage, const Summary& summary, Plan& plan) {
  std::vector<RareClass> classes = RareClasses(summary, plan);
  if (!plan.options.dry_run) ChooseGoodImages(storage, plan, classes);
  std::set<std::string> served;  // An image with several labels serves them all.
  for (const RareClass& rare : classes) {
    if (rare.images.empty() || rare.chosen < rare.in_train || served.contains(rare.name)) continue;
    const source::Entry& entry = rare.images[rare.chosen];
    plan.promoted.insert(SplitHash(entry, plan.options));
    served.insert(entry.labels.begin(), entry.labels.end());
  }
  if (plan.promoted.empty()) return;
  Plan before = plan;
  before.promoted.clear();
  CountAsMoved(classes, before, plan);
}

std::vector<std::string> UntrainedClasses(const Summary& summary, const Plan& plan) {
  std::set<std::string> lacking;
  std::set<std::string> served;
  for (const RareClass& rare : RareClasses(summary, plan)) {
    if (rare.in_train == 0) lacking.insert(rare.name);
    for (const source::Entry& entry : std::span(rare.images).first(rare.in_train)) {
      served.insert(entry.labels.begin(), entry.labels.end());
    }
  }
  std::vector<std::string> untrained = plan.classes;
  std::erase_if(untrained, [&](const std::string& name) {
    return summary.candidates.contains(name) && (!lacking.contains(name) || served.contains(name));
  });
  return untrained;
}

void RequireEveryClass(const Summary& summary, const Plan& plan) {
  if (plan.options.allow_untrained) return;
  std::vector<std::string> lost = LostClasses(summary);
  // Files that are whole, in a format that we do not read, were never going to be a class.
  std::erase_if(lost, [&](const std::string& name) {
    const auto unread = summary.unread_classes.find(name);
    return unread != summary.unread_classes.end() &&
           unread->second == summary.lost_classes.at(name);
  });
  if (!lost.empty()) {
    throw UntrainedError(fmt::format(
        "{} would be lost, as every image is rejected: {}. The source's rejections: {}. Restore "
        "the files",
        Counted(lost.size(), "class", "classes"), dataset::ListNames(lost),
        dataset::ListTally(summary.rejected)));
  }

  // --classes may name classes that have no images yet.
  std::vector<std::string> held_out = plan.untrained;
  std::erase_if(held_out, [&](const std::string& name) { return !summary.classes.contains(name); });
  if (held_out.empty()) return;
  const std::set<std::string_view> untrained(plan.untrained.begin(), plan.untrained.end());
  std::vector<std::string> trained = plan.classes;
  std::erase_if(trained, [&](const std::string& name) { return untrained.contains(name); });
  throw UntrainedError(fmt::format(
      "the source's validation or test images have {} that train lacks: {}. Train has {}. Give "
      "each class one name in all splits, and a training image",
      Counted(held_out.size(), "class", "classes"), dataset::ListNames(held_out),
      dataset::ListNames(trained)));
}

void WarnOfLostClasses(const Summary& summary, Plan& plan) {
  const std::vector<std::string> lost = LostClasses(summary);
  if (lost.empty()) return;
  plan.warnings.push_back(fmt::format("{} lost, as every image was rejected: {}. {} says why",
                                      Counted(lost.size(), "class is", "classes are"),
                                      dataset::ListNames(lost), dataset::kRejectedFile));
}

}  // namespace shardline::pack
