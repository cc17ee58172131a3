#include "shardline/audit/report/drop_list.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <unordered_map>

#include "shardline/audit/copies/disjoint_sets.h"
#include "shardline/source/selection/exclusions.h"

namespace shardline::audit {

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
  std::map<std::uint32_t, Duplicates> groups;
  for (const std::uint32_t i : copied) groups[copies.Find(i)].members.push_back(i);

  std::set<std::uint32_t> dropped;
  for (auto& [root, group] : groups) {
    std::ranges::stable_sort(group.members, {},
                             [&](std::uint32_t i) -> auto& { return pictures[i].name; });
    std::ranges::copy(CopiesToDrop(group, pictures), std::inserter(dropped, dropped.end()));
  }
  if (!findings.leads) return dropped;
  for (const Outlier& outlier : findings.leads->outliers) dropped.insert(outlier.picture);
  // Dropping what a model gets wrong from an evaluation split would flatter it.
  for (const Suspect& suspect : findings.leads->mislabelled) {
    if (pictures[suspect.picture].split() == dataset::Split::kTrain)
      dropped.insert(suspect.picture);
  }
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
