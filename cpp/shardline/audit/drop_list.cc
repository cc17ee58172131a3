#include "shardline/audit/drop_list.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <unordered_map>

#include "shardline/source/exclusions.h"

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

std::string ExclusionLines(const Findings& findings) {
  std::map<std::string_view, std::vector<dataset::Split>> dropped;
  for (const Duplicates& group : findings.duplicates) {
    for (const std::uint32_t i : CopiesToDrop(group, findings.pictures)) {
      dropped[findings.pictures[i].name].push_back(findings.pictures[i].split());
    }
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
