#include "shardline/audit/audit.h"

#include <algorithm>
#include <functional>
#include <mutex>
#include <ranges>
#include <tuple>
#include <utility>

#include "shardline/audit/trained_on.h"
#include "shardline/base/threads/cores.h"
#include "shardline/base/threads/thread_pool.h"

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

struct Candidate {
  Pair members;
  std::optional<Match> match = {};  // If their signs are alike.
};

// A model's features change when a picture is turned, so those copies are found by their signs.
std::vector<Candidate> WithTurnedCopies(std::span<const Pair> pairs, const Pictures& pictures,
                                        const Pass& pass) {
  constexpr std::size_t kMostEach = 3;
  const LookAlikes index(pictures.prints, pass.threads);
  pass.progress.Begin("Looking for turned copies", pictures.prints.size());
  std::vector<Candidate> candidates;
  std::size_t in_gap = 0;
  std::mutex mutex;
  ForEachPicture(pass, [&](std::size_t i, const RecordPlace&, const dataset::ImageRecord& record) {
    std::vector<Match> matches = index.Find(MiniatureOf(record));
    std::erase_if(matches, [&](const Match& match) { return match.print == i; });
    std::ranges::stable_sort(matches, {}, &Match::distance);
    const std::scoped_lock lock(mutex);
    in_gap += std::ranges::any_of(matches, IsInGap) ? 1 : 0;
    for (const Match& match : matches | std::views::take(kMostEach)) {
      candidates.push_back({{match.print, static_cast<std::uint32_t>(i)}, match});
    }
  });
  std::ranges::sort(candidates, {}, &Candidate::members);
  if (IsUniform(pictures.prints.size(), in_gap)) {
    std::erase_if(candidates, [&](const Candidate& each) {
      return std::ranges::none_of(std::views::iota(0U, kTurns), [&](unsigned turn) {
        return AgreeExactly(pictures.sketches[each.members[0]], pictures.sketches[each.members[1]],
                            turn);
      });
    });
  } else {
    for (const Pair& pair : pairs) candidates.push_back({pair});
  }
  return candidates;
}

// 0 unless they are copies.
float ScoreOf(const Candidate& candidate, const Pictures& pictures, const Pass& pass) {
  const auto [a, b] = candidate.members;
  const Sketch& first = pictures.sketches.at(a);
  const Sketch& second = pictures.sketches.at(b);
  const Alignment found =
      candidate.match ? Align(first, second, candidate.match->warp) : Align(first, second);
  if (found.agreement < kLeastAgreement) return 0;
  // A small picture has no more to show.
  if (std::min(ShorterSide(pictures.records[a]), ShorterSide(pictures.records[b])) < kCloseUpSide ||
      pictures.likenesses[a].bytes_hash == pictures.likenesses[b].bytes_hash) {
    return found.agreement;
  }
  const auto close_up = [&](std::uint32_t i) {
    CloseUp levels;
    VisitRecord(
        pass.storage, pass.dataset, pictures.records[i].place,
        [&](const dataset::ImageRecord& record) { DecodeLevels(record, kCloseUpSide, levels); });
    return levels;
  };
  return CloseAgreement(close_up(a), close_up(b), found);
}

std::vector<Similar> Confirm(std::span<const Candidate> candidates, const Pictures& pictures,
                             const Pass& pass) {
  constexpr std::size_t kPairsAtOnce = 64;
  pass.progress.Begin("Comparing", candidates.size());
  std::vector<float> scores(candidates.size());
  ParallelFor((scores.size() + kPairsAtOnce - 1) / kPairsAtOnce, pass.threads,
              [&](std::size_t block) {
                const std::size_t first = block * kPairsAtOnce;
                const std::size_t end = std::min(first + kPairsAtOnce, scores.size());
                for (std::size_t i = first; i < end; ++i)
                  scores[i] = ScoreOf(candidates[i], pictures, pass);
                pass.progress.Advance(end - first);
              });
  std::vector<Similar> similar;
  for (std::size_t i = 0; i < scores.size(); ++i) {
    const auto [low, high] = std::ranges::minmax(candidates[i].members);
    if (scores[i] > 0) similar.push_back({{low, high}, scores[i]});
  }
  std::ranges::sort(similar, {},
                    [](const Similar& pair) { return std::pair(pair.members, -pair.score); });
  similar.erase(std::ranges::unique(similar, {}, &Similar::members).begin(), similar.end());
  std::ranges::stable_sort(similar, std::greater(), &Similar::score);
  return similar;
}

void JudgeSimilar(Findings& findings) {
  const std::vector<Picture>& pictures = findings.pictures;
  std::vector<const Duplicates*> group_of(pictures.size());
  for (const Duplicates& group : findings.duplicates) {
    for (const std::uint32_t i : group.members) group_of[i] = &group;
  }
  for (Similar& pair : findings.similar) {
    auto& [first, second] = pair.members;
    if (pictures[second].name < pictures[first].name) std::swap(first, second);
    pair.leak = pictures[first].split() != pictures[second].split();
    pair.is_duplicate = group_of[first] != nullptr && group_of[first] == group_of[second];
  }
}

bool LooksUniform(const Pass& pass) {
  constexpr std::uint64_t kMostSampled = 5000;
  const std::uint64_t count =
      std::min(pass.dataset.manifest.splits[dataset::Split::kTrain].Records(), kMostSampled);
  Progress silence;
  return Remember({pass.storage, pass.dataset, pass.threads, silence}, count, {}).is_uniform;
}

Findings FindingsIn(Pictures pictures, const Pass& pass) {
  const dataset::Dataset& dataset = pass.dataset;
  const auto copies = [&](std::span<const Sketch> sketches) {
    return JudgeCopies(FindCopies(pictures.likenesses, pass.threads, &pass.progress, sketches),
                       pictures);
  };
  Findings findings{.dataset = &dataset};
  findings.duplicates = copies({});
  if (!std::ranges::all_of(findings.duplicates, &Duplicates::exact) && LooksUniform(pass)) {
    if (pictures.sketches.empty()) pictures.sketches = ReadSketches(pass);
    findings.duplicates = copies(pictures.sketches);
  }
  FindOddPictures(pictures, findings);
  FindOddClasses(dataset.manifest, findings);
  findings.pictures = std::move(pictures.records);
  return findings;
}

}  // namespace

std::size_t Findings::Leaks() const {
  const auto is_new_leak = [](const Similar& pair) { return pair.leak && !pair.is_duplicate; };
  return std::ranges::count_if(duplicates, &Duplicates::leak) +
         std::ranges::count_if(similar, is_new_leak);
}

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
  const Pass pass{storage, dataset, ThreadCount(threads), progress};
  return FindingsIn(ReadPictures(pass), pass);
}

Findings AuditDeeply(storage::Storage& storage, const dataset::Dataset& dataset, Leads leads,
                     std::span<const Pair> candidates, int threads, Progress& progress) {
  const Pass pass{storage, dataset, ThreadCount(threads), progress};
  Pictures pictures = ReadPictures(pass, true);
  std::vector<Similar> similar =
      Confirm(WithTurnedCopies(candidates, pictures, pass), pictures, pass);
  Findings findings = FindingsIn(std::move(pictures), pass);
  findings.leads = std::move(leads);
  findings.similar = std::move(similar);
  JudgeSimilar(findings);
  return findings;
}

}  // namespace shardline::audit
