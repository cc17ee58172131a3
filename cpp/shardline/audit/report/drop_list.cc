#include "shardline/audit/report/drop_list.h"

#include <algorithm>
#include <functional>
#include <map>
#include <tuple>
#include <unordered_map>

#include "shardline/audit/copies/disjoint_sets.h"
#include "shardline/source/selection/exclusions.h"

namespace shardline::audit {
namespace {

using CopyGroups = std::map<std::uint32_t, Duplicates>;

// For each class, how many training images it has among those that `counts`.
std::map<std::int64_t, std::size_t> TrainingImages(
    const std::vector<Picture>& pictures, const std::function<bool(std::uint32_t)>& counts) {
  std::map<std::int64_t, std::size_t> images;
  for (std::uint32_t i = 0; i < pictures.size(); ++i) {
    if (pictures[i].split() != dataset::Split::kTrain || !counts(i)) continue;
    for (const std::int64_t label : pictures[i].labels) ++images[label];
  }
  return images;
}

// Where most of a class has copies under other labels, as mirrored/ has in normal/, what tells the
// copies apart is what the labels mean. Of those in train alone, one stays for each label.
void KeepTellingCopies(const CopyGroups& groups, const std::vector<Picture>& pictures,
                       std::set<std::uint32_t>& dropped) {
  std::set<std::uint32_t> in_conflict;
  for (const auto& [root, group] : groups) {
    const auto differs = [&](std::uint32_t i) {
      return pictures[i].labels != pictures[root].labels;
    };
    if (std::ranges::any_of(group.members, differs)) {
      in_conflict.insert(group.members.begin(), group.members.end());
    }
  }
  auto all = TrainingImages(pictures, [](std::uint32_t) { return true; });
  auto conflicting =
      TrainingImages(pictures, [&](std::uint32_t i) { return in_conflict.contains(i); });
  const auto is_telling = [&](std::int64_t label) { return conflicting[label] * 2 > all[label]; };
  for (const auto& [root, group] : groups) {
    std::set<std::vector<std::int64_t>> kept;
    bool leaks = false;
    for (const std::uint32_t i : group.members) {
      leaks |= pictures[i].split() != dataset::Split::kTrain;
      if (!dropped.contains(i)) kept.insert(pictures[i].labels);
    }
    if (leaks) continue;
    for (const std::uint32_t i : group.members) {
      const std::vector<std::int64_t>& labels = pictures[i].labels;
      if (std::ranges::any_of(labels, is_telling) && kept.insert(labels).second) dropped.erase(i);
    }
  }
}

// Copies and doubts that are so many are more likely a trait of the images than a fault. So half of
// train stays, not counting the files that are the very same as another.
void KeepMostOfTrain(const Findings& findings, std::set<std::uint32_t>& dropped) {
  std::set<std::uint32_t> repeated;
  for (const Duplicates& group : findings.duplicates) {
    if (group.exact) repeated.insert(group.members.begin(), group.members.end());
  }
  const auto is_in_train = [&](std::uint32_t i) {
    return findings.pictures[i].split() == dataset::Split::kTrain;
  };
  const auto is_open = [&](std::uint32_t i) { return is_in_train(i) && !repeated.contains(i); };
  const std::int64_t open = std::ranges::count_if(dropped, is_open);
  const std::int64_t kept =
      std::ranges::count(findings.pictures, dataset::Split::kTrain, &Picture::split) -
      std::ranges::count_if(dropped, is_in_train);
  std::int64_t excess = (open - kept + 1) / 2;
  std::erase_if(dropped, [&](std::uint32_t i) { return is_open(i) && excess-- > 0; });
}

// One of each class's training images stays.
void KeepEveryClass(const Findings& findings, std::set<std::uint32_t>& dropped) {
  const std::vector<Picture>& pictures = findings.pictures;
  auto left = TrainingImages(pictures, [&](std::uint32_t i) { return !dropped.contains(i); });
  std::erase_if(dropped, [&](std::uint32_t i) {
    const std::vector<std::int64_t>& labels = pictures[i].labels;
    const bool is_needed =
        pictures[i].split() == dataset::Split::kTrain &&
        std::ranges::any_of(labels, [&](auto label) { return left[label] == 0; });
    for (const std::int64_t label : labels) left[label] += is_needed ? 1 : 0;
    return is_needed;
  });
}

// The members that kDropRule drops.
Selection CopiesToDrop(const Duplicates& group, const std::vector<Picture>& pictures) {
  std::map<std::vector<std::int64_t>, int> votes;
  for (const std::uint32_t i : group.members) ++votes[pictures[i].labels];
  const std::uint32_t best = std::ranges::max(group.members, {}, [&](std::uint32_t i) {
    const Picture& picture = pictures[i];
    return std::tuple(picture.split(), votes[picture.labels], image::Area(picture.size));
  });
  const dataset::Split kept = pictures[best].split();
  Selection dropped = group.members;
  std::erase_if(dropped, [&](std::uint32_t i) {
    return kept == dataset::Split::kTrain ? i == best : pictures[i].split() == kept;
  });
  return dropped;
}

}  // namespace

std::set<std::uint32_t> PicturesToDrop(const Findings& findings) {
  const std::vector<Picture>& pictures = findings.pictures;
  DisjointSets copies(pictures.size());
  std::set<std::uint32_t> copied;
  const auto join = [&](std::span<const std::uint32_t> members) {
    for (const std::uint32_t i : members) copies.Join(members[0], i);
    copied.insert(members.begin(), members.end());
  };
  for (const Duplicates& group : findings.duplicates) join(group.members);
  for (const Similar& pair : findings.similar) join(pair.members);
  CopyGroups groups;
  for (const std::uint32_t i : copied) groups[copies.Find(i)].members.push_back(i);

  std::set<std::uint32_t> dropped;
  for (auto& [root, group] : groups) {
    std::ranges::stable_sort(group.members, {},
                             [&](std::uint32_t i) -> auto& { return pictures[i].name; });
    std::ranges::copy(CopiesToDrop(group, pictures), std::inserter(dropped, dropped.end()));
  }
  KeepTellingCopies(groups, pictures, dropped);
  if (findings.leads) {
    for (const Outlier& outlier : findings.leads->outliers) dropped.insert(outlier.picture);
    // Dropping what a model gets wrong from an evaluation split would flatter it.
    for (const Suspect& suspect : findings.leads->mislabelled) {
      if (pictures[suspect.picture].split() == dataset::Split::kTrain)
        dropped.insert(suspect.picture);
    }
  }
  KeepMostOfTrain(findings, dropped);
  KeepEveryClass(findings, dropped);
  return dropped;
}

std::string ExclusionLines(const Findings& findings) {
  std::map<std::string_view, std::vector<dataset::Split>> dropped;
  for (const std::uint32_t i : PicturesToDrop(findings)) {
    dropped[findings.pictures[i].name].push_back(findings.pictures[i].split());
  }
  // Sources given apart may share a name, and then a line must say which it means.
  std::unordered_map<std::string_view, std::size_t> bearers;
  for (const Picture& picture : findings.pictures) {
    if (dropped.contains(picture.name)) ++bearers[picture.name];
  }
  std::string lines;
  for (const auto& [name, splits] : dropped) {
    if (bearers[name] == splits.size()) {
      lines += source::ExclusionLine(name);
      continue;
    }
    for (const dataset::Split split : splits) lines += source::ExclusionLine(name, split);
  }
  return lines;
}

}  // namespace shardline::audit
