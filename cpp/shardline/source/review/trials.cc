#include "shardline/source/review/trials.h"

#include <algorithm>
#include <deque>
#include <iterator>
#include <set>
#include <utility>

#include "shardline/base/error.h"
#include "shardline/base/text/text.h"
#include "shardline/source/archives/view.h"
#include "shardline/source/folders/reader.h"
#include "shardline/source/labels/label_file.h"
#include "shardline/source/review/doubts.h"
#include "shardline/source/review/layouts.h"
#include "shardline/source/selection/names.h"
#include "shardline/storage/paths/path.h"

namespace shardline::source {
namespace {

constexpr std::uint64_t kTrialEntries = 20'000;

// Thrown to end a listing that has shown enough.
struct SeenEnough : std::exception {};

// The outcome of packing with `options`, if that makes sense.
std::optional<std::string> Try(storage::Storage& storage, const Options& options, Job job) {
  job.trial_rows = kTrialEntries;
  job.progress = nullptr;
  Source source(storage, options, job);
  const Overview& overview = source.overview();
  Sample sample;
  dataset::Tally classes;
  std::uint64_t listed = 0;
  std::uint64_t images = 0;
  const auto add = [&](Entry&& entry) {
    if (entry.kind == EntryKind::kIgnored) return;
    sample.Add(entry);
    images += entry.kind == EntryKind::kImage ? 1 : 0;
    for (const std::string& label : entry.labels) ++classes[label];
    if (++listed == kTrialEntries) throw SeenEnough();
  };
  bool all_seen = true;
  try {
    while (const std::optional<Part> part = source.NextPart()) List(storage, *part, add);
  } catch (const SeenEnough&) {
    all_seen = false;
  }
  all_seen = all_seen && !overview.cut_short;
  const Images sampled = sample.images();
  const std::optional<Doubt> doubt = DoubtFolders(InClassFolders(sampled), 0);
  const bool has_repeats =
      std::ranges::any_of(classes, [](const auto& each) { return each.second > 1; });
  if (images * 2 < listed || classes.size() < (all_seen ? 2 : 1) || (images > 3 && !has_repeats) ||
      (doubt && doubt->stops) || DoubtLabels(sampled, classes, images)) {
    return std::nullopt;
  }
  const bool multi_label = overview.multi_label || AnyHasSeveralLabels(sampled);
  return DescribeClasses(classes, all_seen) + (multi_label ? "; multi-label" : "");
}

Suggestions WaysForLabelFile(storage::Storage& storage, const storage::ObjectInfo& file,
                             const Options& options) {
  Suggestions ways;
  try {
    ways = RowReader::Open(storage, file, options)->OtherReadings();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kData && error.kind() != ErrorKind::kUsage) throw;
  }
  std::ranges::copy(LayoutsForLists(), std::back_inserter(ways));
  // Competitions ship train.csv beside train.zip.
  const std::string archive =
      file.path.substr(0, file.path.size() - ExtensionOf(file.path).size()) + "zip";
  if (options.root.empty() && storage.Stat(archive))
    ways.insert(ways.begin(), Giving("root", archive));
  return ways;
}

// "*/*.tfrec" for "train/0.tfrec", if that is a shard or an archive.
std::optional<std::string> GlobOfShards(std::string_view name) {
  const std::string_view file = storage::NameOf(name);
  const std::size_t records = file.find(".tfrec");
  const std::optional<std::string_view> stem = ArchiveStem(file);
  if ((records == std::string_view::npos && !stem) || IsHidden(name)) return std::nullopt;
  std::string glob;
  for (std::ptrdiff_t depth = std::ranges::count(name, '/'); depth > 0; --depth) glob += "*/";
  return glob + (stem ? fmt::format("*{}", file.substr(stem->size())) : "*.tfrec*");
}

Suggestions WaysForFolder(storage::Storage& storage, const std::string& root, Sample sample) {
  constexpr int kMostSeen = 100'000;
  std::set<std::string> globs;
  if (sample.images().empty()) {
    Lister lister(storage, {.prefix = root});
    std::optional<Found> found;
    for (int seen = 0; seen < kMostSeen && (found = lister.Next()); ++seen) {
      const std::string name = found->object.path.substr(root.size());
      if (IsVisibleImage(name)) sample.Add({.name = name});
      if (const auto glob = GlobOfShards(name)) globs.insert(root + *glob);
    }
  }
  const Images images = sample.images();
  std::string_view wrapper = images.empty() ? "" : storage::FolderOf(images[0].name);
  for (const Sample::Image& image : images) wrapper = SharedFolder(wrapper, image.name);

  Suggestions ways = LikelyLayouts(sample);
  Suggestions sources;
  for (std::size_t end = 0;; end = wrapper.find('/', end) + 1) {
    const std::string folder = root + std::string(wrapper.substr(0, end));
    // Its own split folders may hold label files.
    if (end > 0 && ways.empty()) sources.push_back(Giving("source", folder));
    for (const storage::ObjectInfo& table : TablesIn(storage, folder))
      sources.push_back(Giving("source", table.path));
    if (end == wrapper.size()) break;
  }
  for (const std::string& glob : globs) sources.push_back(Giving("source", glob));
  ways.insert(ways.begin() + (ways.empty() ? 0 : 1), sources.begin(), sources.end());
  return ways;
}

}  // namespace

Suggestions TryWays(storage::Storage& storage, const Options& options, const Job& job,
                    const Suggestions& ways) {
  constexpr int kMostTrials = 24;
  Suggestions found;
  std::deque<Suggestion> waiting(ways.begin(), ways.end());
  Progress silence;
  Progress& progress = job.progress != nullptr ? *job.progress : silence;
  const std::ptrdiff_t untried = std::ranges::count(ways, "", &Suggestion::outcome);
  if (untried > 0)
    progress.Begin("Trying other ways to read it", std::min<std::ptrdiff_t>(untried, kMostTrials));
  for (int trials = 0; !waiting.empty() && found.size() < kMostSuggestions;) {
    Suggestion way = std::move(waiting.front());
    waiting.pop_front();
    const bool is_tried = way.outcome.empty() && ++trials <= kMostTrials;
    try {
      if (is_tried) {
        way.outcome = Try(storage, Following(way, options), job).value_or("");
        if (!way.outcome.empty() && way.options.contains("uncertain")) {
          way.outcome += fmt::format("; uncertain marks: {}", way.options.at("uncertain"));
        }
      }
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::kCancelled) throw;
      // It may be half of the way.
      Suggestions further = error.suggestions();
      std::ranges::reverse(further);
      for (const Suggestion& next : further) {
        Suggestion both{way.options};
        both.options.insert(next.options.begin(), next.options.end());
        if (both.options != way.options && !both.options.contains("as_read"))
          waiting.push_front(std::move(both));
      }
    }
    if (is_tried) progress.Advance(1);
    if (!way.outcome.empty() && std::ranges::count(found, way.outcome, &Suggestion::outcome) == 0) {
      found.push_back(std::move(way));
    }
  }
  return found;
}

Suggestions OtherWays(storage::Storage& storage, const Options& options, Sample sample) {
  ArchiveView view(storage, options);
  const std::string path = view.Enter(options.source, "");
  if (const std::optional<storage::ObjectInfo> file = view.Stat(path)) {
    return ArchiveStem(path) ? Suggestions() : WaysForLabelFile(view, *file, options);
  }
  return WaysForFolder(view, storage::AsFolder(path), std::move(sample));
}

}  // namespace shardline::source
