#include "shardline/audit/audit.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "shardline/base/cores.h"

namespace shardline::audit {
namespace {

int ShorterSide(const Picture& picture) {
  return std::min(picture.size.width, picture.size.height);
}

void SortByName(Selection& selection, const std::vector<Picture>& pictures) {
  std::ranges::sort(selection, {}, [&](std::uint32_t i) {
    return std::pair(std::string_view(pictures[i].name), i);
  });
}

std::vector<Duplicates> JudgeCopies(std::vector<Copies> groups, const Pictures& pictures) {
  const std::vector<Picture>& records = pictures.records;
  std::vector<Duplicates> all;
  for (Copies& members : groups) {
    SortByName(members, records);
    const auto vary = [&](auto of) {
      return std::ranges::any_of(members, [&](std::uint32_t i) { return of(i) != of(members[0]); });
    };
    const bool exact = !vary([&](std::uint32_t i) { return pictures.likenesses[i].bytes_hash; });
    const bool leak = vary([&](std::uint32_t i) { return records[i].split(); });
    const bool conflict = vary([&](std::uint32_t i) { return records[i].labels; });
    all.push_back({std::move(members), exact, leak, conflict});
  }
  std::ranges::stable_sort(all, {}, [&](const Duplicates& group) {
    return std::tuple(!group.leak, !group.conflict,
                      std::string_view(records[group.members[0]].name));
  });
  return all;
}

void FindOddPictures(const Pictures& pictures, Findings& findings) {
  std::vector<int> sides(pictures.records.size());
  std::ranges::transform(pictures.records, sides.begin(), ShorterSide);
  if (sides.empty()) return;
  const auto median = sides.begin() + std::ssize(sides) / 2;
  std::ranges::nth_element(sides, median);

  for (std::uint32_t i = 0; i < pictures.records.size(); ++i) {
    const Picture& picture = pictures.records[i];
    const int side = ShorterSide(picture);
    if (pictures.likenesses[i].blank) findings.blank.push_back(i);
    // In a dataset of small pictures, small is no fault.
    if (side < kTinySide && 2 * side <= *median) findings.tiny.push_back(i);
    if (std::max(picture.size.width, picture.size.height) / side >= kThinRatio)
      findings.thin.push_back(i);
  }
  for (Selection* odd : {&findings.blank, &findings.tiny, &findings.thin})
    SortByName(*odd, pictures.records);
}

void FindOddClasses(const dataset::Manifest& manifest, Findings& findings) {
  for (const dataset::Split split : dataset::kSplits) {
    const std::vector<std::uint64_t>& counts = manifest.splits[split].class_counts;
    for (std::size_t id = 0; id < counts.size(); ++id) {
      if (counts[id] == 0) findings.missing_classes[split].push_back(id);
      if (split == dataset::Split::kTrain && counts[id] < kTinyClass)
        findings.tiny_classes.push_back(id);
    }
  }
}

}  // namespace

std::size_t Findings::Leaks() const { return std::ranges::count_if(duplicates, &Duplicates::leak); }

std::size_t Findings::Conflicts() const {
  return std::ranges::count_if(duplicates, &Duplicates::conflict);
}

std::size_t Findings::MissingClasses() const {
  std::size_t count = 0;
  for (const auto& missing : missing_classes.values) count += missing.size();
  return count;
}

std::vector<std::string> Findings::LabelsOf(const Picture& picture) const {
  std::vector<std::string> names;
  names.reserve(picture.labels.size());
  for (const std::int64_t id : picture.labels) names.push_back(dataset->manifest.classes[id]);
  return names;
}

Findings Audit(storage::Storage& storage, const dataset::Dataset& dataset, int threads,
               Progress& progress) {
  Pictures pictures = ReadPictures(storage, dataset, ThreadCount(threads), progress);
  Findings findings{.dataset = &dataset};
  findings.duplicates =
      JudgeCopies(FindCopies(pictures.likenesses, ThreadCount(threads)), pictures);
  FindOddPictures(pictures, findings);
  FindOddClasses(dataset.manifest, findings);
  findings.pictures = std::move(pictures.records);
  return findings;
}

}  // namespace shardline::audit
