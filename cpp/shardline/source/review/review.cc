#include "shardline/source/review/review.h"

#include <algorithm>
#include <deque>
#include <iterator>
#include <map>
#include <set>
#include <utility>

#include "shardline/base/json/json.h"
#include "shardline/base/text/text.h"
#include "shardline/dataset/describe.h"
#include "shardline/image/image.h"
#include "shardline/source/archives/view.h"
#include "shardline/source/labels/label_file.h"
#include "shardline/source/labels/python_rows.h"
#include "shardline/source/listing/lister.h"
#include "shardline/source/review/doubts.h"
#include "shardline/source/review/layouts.h"
#include "shardline/source/review/strays.h"
#include "shardline/source/text/names.h"
#include "shardline/storage/paths/path.h"

namespace shardline::source {
namespace {

constexpr std::uint64_t kTrialEntries = 20'000;

// Thrown to end a listing that has shown enough.
struct SeenEnough : std::exception {};

struct Trial {
  std::string outcome = {};  // Empty if it does not work.
  Suggestions further = {};  // It may then be half of the way, and one of these the rest.
  std::vector<std::string> untrained = {};  // Classes that it leaves without a training image.
};

bool IsSensible(const Listed& listed, std::uint64_t entries) {
  const Images images = listed.sample.images();
  const bool has_repeats =
      std::ranges::any_of(listed.classes, [](const auto& each) { return each.second > 1; });
  return listed.images * 2 >= entries && listed.classes.size() >= (listed.is_whole ? 2 : 1) &&
         (listed.images <= 3 || has_repeats) && !DoubtFolders(InClassFolders(images), 0) &&
         !DoubtLabels(images, listed.classes, listed.images);
}

// Lists the start of the source, and reviews that as packing will. A way whose maker knows its
// `outcome` has only to pass.
Trial ListOnTrial(storage::Storage& storage, const Options& options, Settings settings,
                  const std::string& outcome) {
  settings.trial_rows = kTrialEntries;
  settings.progress = nullptr;
  Source source(storage, options, settings);
  const Overview& overview = source.overview();
  Sample sample;
  dataset::Tally classes;
  std::map<std::string, bool> is_trained;
  std::uint64_t entries = 0;
  std::uint64_t images = 0;
  const auto add = [&](Entry&& entry) {
    sample.Add(entry);
    if (entry.kind == EntryKind::kIgnored) return;
    images += entry.kind == EntryKind::kImage ? 1 : 0;
    for (const std::string& label : entry.labels) {
      ++classes[label];
      is_trained[label] |= entry.split.value_or(dataset::Split::kTrain) == dataset::Split::kTrain;
    }
    if (entry.reason != image::reason::kUnsupported) {
      for (const std::string& label : entry.lost_labels) is_trained.emplace(label, false);
    }
    if (++entries == kTrialEntries) throw SeenEnough();
  };
  bool all_seen = true;
  try {
    while (const std::optional<Part> part = source.NextPart()) List(storage, *part, add);
  } catch (const SeenEnough&) {
    all_seen = false;
  }
  const Listed listed{overview, sample, classes, images, all_seen && !overview.cut_short};
  if (images == 0) return {};
  const bool is_sensible = !outcome.empty() || IsSensible(listed, entries);
  if (auto doubt = options.as_read ? std::nullopt : FindDoubt(storage, options, settings, listed)) {
    if (!doubt->ways) return {};
    if (is_sensible) doubt->ways->push_back(Giving("as_read", "true"));
    return {.further = *std::move(doubt->ways)};
  }
  if (!is_sensible) return {};
  const bool multi_label = overview.multi_label || AnyHasSeveralLabels(sample.images());
  Trial trial{outcome};
  if (outcome.empty())
    trial.outcome =
        DescribeClasses(classes, listed.is_whole) + (multi_label ? "; multi-label" : "");
  for (const auto& [name, has_image] : is_trained) {
    if (listed.is_whole && !has_image) trial.untrained.push_back(name);
  }
  return trial;
}

Trial Try(storage::Storage& storage, const Options& options, const Settings& settings,
          const Suggestion& way) {
  try {
    const Options changed = Following(way, options);
    // A listing says nothing about other options, or about one that only silences it.
    const bool is_same = GivenOptions(changed) == GivenOptions(options);
    if (is_same || (way.options.contains("as_read") && !way.outcome.empty())) return {way.outcome};
    return ListOnTrial(storage, changed, settings, way.outcome);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kCancelled) throw;
    Suggestions further = error.suggestions();
    std::erase_if(further, [](const Suggestion& next) { return next.options.contains("as_read"); });
    return {.further = std::move(further)};
  }
}

// `way` with each of `further`.
Suggestions Extended(const Suggestion& way, const Suggestions& further) {
  Suggestions extended;
  bool is_idle = false;  // It was told to do what it does, so silencing that would mend nothing.
  for (const Suggestion& next : further) {
    Suggestion both{way.options};
    for (const auto& [key, value] : next.options) {
      const auto [slot, is_new] = both.options.emplace(key, value);
      if (!is_new && key == "ignore" && slot->second.find(value) == std::string::npos) {
        slot->second += "\n" + value;
      }
    }
    if (both.options == way.options) {
      is_idle = true;
    } else if (!is_idle || !both.options.contains("as_read")) {
      extended.push_back(std::move(both));
    }
  }
  return extended;
}

// What tells apart ways that give the same classes.
std::string Particulars(const Suggestion& way) {
  std::string text;
  for (const auto& [key, value] : way.options) {
    if (key == "uncertain") text += "; uncertain marks: " + value;
    if (key.ends_with("root")) text += "; images in " + Printable(value);
    if (key == "ignore") text += "; without " + dataset::ListNames(ValuesOf(key, value), 3);
    if (key == "test" || key == "validation")
      text += fmt::format("; {} from {}", key, Printable(value));
  }
  return text;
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
  std::string unread;
  if (sample.images().empty()) {
    Lister lister(storage, {.prefix = root});
    std::optional<Found> found;
    for (int seen = 0; seen < kMostSeen && (found = lister.Next()); ++seen) {
      const std::string name = found->object.path.substr(root.size());
      if (IsVisibleImage(name)) sample.Add({.name = name});
      if (const auto glob = GlobOfShards(name)) globs.insert(root + *glob);
      if (unread.empty() && !HasImageExtension(name) && !ArchiveStem(name) &&
          NamesSomeArchive(name)) {
        unread = root + name;
      }
    }
    // It says more than that the folder has no images.
    if (sample.images().empty() && (globs.empty() || ExtensionOf(unread) == "z01"))
      RefuseUnreadArchive(unread);
  }
  // The deepest folder that holds all the images but a few strays.
  Images images = sample.images();
  std::ranges::sort(images);
  const std::size_t strays = images.size() / 100;
  const std::string_view wrapper =
      images.empty() ? ""
                     : SharedFolder(images[strays].name, images[images.size() - 1 - strays].name);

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

// 0 and 1 in one source and cat and dog in another are two classes, in an order that we cannot
// know.
void RefuseNumbersBesideNames(const Options& options, const Listed& listed) {
  const auto is_number = [](const auto& each) { return ParseUnsigned(each.first).has_value(); };
  const dataset::Tally first = ClassesOf(listed.sample.images());
  if (first.empty()) return;
  const bool is_numbered = is_number(*first.begin());
  const auto is_unlike = [&](const auto& each) { return is_number(each) != is_numbered; };
  // A sample may miss one rare class of the first source itself.
  const std::ptrdiff_t fewest = listed.sample.is_whole() ? 1 : 2;
  if (std::ranges::any_of(first, is_unlike) ||
      std::ranges::count_if(listed.classes, is_unlike) < fewest) {
    return;
  }
  throw Error(ErrorKind::kData,
              "one source labels images with numbers and another with names: {} has classes such "
              "as '{}', but another has '{}'. Give them the same labels",
              Printable(options.source), Printable(first.begin()->first),
              Printable(std::ranges::find_if(listed.classes, is_unlike)->first))
      .With({Giving("as_read", "true", "with the numbers as classes of their own")});
}

}  // namespace

Suggestions TryWays(storage::Storage& storage, const Options& options, const Settings& settings,
                    const Suggestions& ways) {
  constexpr std::size_t kMostTrials = 24;
  Suggestions found;
  std::deque<Suggestion> waiting(ways.begin(), ways.end());
  Progress silence;
  Progress& progress = settings.progress != nullptr ? *settings.progress : silence;
  if (!ways.empty())
    progress.Begin("Trying other ways to read it", std::min(ways.size(), kMostTrials));
  for (std::size_t trials = 0; !waiting.empty() && found.size() < kMostSuggestions; ++trials) {
    Suggestion way = std::move(waiting.front());
    waiting.pop_front();
    if (trials >= kMostTrials && way.outcome.empty()) continue;
    const Trial trial = Try(storage, options, settings, way);
    progress.Advance(1);
    const Suggestions further = Extended(way, trial.further);
    waiting.insert(waiting.begin(), further.begin(), further.end());
    if (trial.outcome.empty()) continue;
    if (way.outcome.empty()) way.outcome = trial.outcome + Particulars(way);
    if (!trial.untrained.empty()) {
      way.options["allow_untrained"] = "true";
      way.outcome += "; no training image for " + dataset::ListNames(trial.untrained, 3);
    }
    if (std::ranges::count(found, way.outcome, &Suggestion::outcome) == 0)
      found.push_back(std::move(way));
  }
  std::ranges::stable_partition(
      found, [](const Suggestion& way) { return !way.options.contains("allow_untrained"); });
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

void ReviewListing(storage::Storage& storage, const Options& options, const Settings& settings,
                   const Listed& listed) {
  if (options.as_read) return;
  if (!options.more_sources.empty() && settings.classes.empty())
    RefuseNumbersBesideNames(options, listed);
  std::optional<Doubt> doubt = FindDoubt(storage, options, settings, listed);
  const bool has_one_class =
      listed.classes.size() == 1 && WasDetected(options, listed) && settings.classes.empty();
  if (!doubt && !has_one_class) return;

  const ArchiveView archives(storage, options, settings.progress);  // Read once for all the trials.
  const bool is_of_layout = !doubt || !doubt->ways;
  Suggestions ways =
      TryWays(storage, options, settings,
              is_of_layout ? OtherWays(storage, options, listed.sample) : *doubt->ways);
  const std::string label_file = is_of_layout ? LikelyLabelFile(options, listed.sample) : "";
  // One class may be just what is meant, if there are no others to be had.
  if (!doubt && ways.empty() && label_file.empty()) return;
  std::string text = doubt ? doubt->text
                           : fmt::format("all its images are of one class, {}",
                                         Printable(listed.classes.begin()->first));
  if (ways.empty() && !label_file.empty()) {
    text += fmt::format(". If the labels are in {}, docs/data/recipes.md shows how to pack them",
                        Printable(label_file));
  }
  const bool is_one_of_several = listed.counts_others || !options.more_sources.empty();
  if (ways.size() == kMostSuggestions) ways.pop_back();
  ways.push_back(Giving("as_read", "true",
                        "as it is read now, with " + DescribeClasses(listed.classes, true)));
  throw Error(ErrorKind::kData, "{}{} looks misread, so nothing was packed: {}",
              HoldsPythonRows(options.source) ? "the table of rows" : Printable(options.source),
              is_one_of_several ? ", or a source beside it," : "", text)
      .With(std::move(ways));
}

Suggestions WaysToImages(storage::Storage& storage, const Options& options,
                         const Settings& settings) {
  Suggestions ways = OtherWays(storage, options, {});
  if (!options.layout.empty()) ways.insert(ways.begin(), Giving("layout", ""));
  return TryWays(storage, options, settings, ways);
}

}  // namespace shardline::source
