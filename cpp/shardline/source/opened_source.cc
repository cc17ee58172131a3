#include "shardline/source/opened_source.h"

#include <fmt/format.h>

#include <algorithm>

#include "shardline/base/error.h"
#include "shardline/source/listing/lister.h"
#include "shardline/source/text/names.h"
#include "shardline/source/text/pattern.h"
#include "shardline/storage/paths/path.h"

namespace shardline::source {
namespace {

std::vector<Location> LocationsIn(ArchiveView& storage, const Options& options,
                                  const Settings& settings) {
  using dataset::Split;
  std::vector<Location> all = {{options.source}};
  if (!options.validation.empty()) all.push_back({options.validation, Split::kValidation});
  if (!options.test.empty()) all.push_back({options.test, Split::kTest});
  if (all.size() > 1 && settings.former_rules) all[0].split = Split::kTrain;
  for (Location& location : all) {
    location.path = storage.Enter(location.path, options.layout);
    location.file = storage.Stat(location.path);
  }
  return all;
}

bool LayoutFits(storage::Storage& storage, const std::string& layout, const std::string& folder) {
  if (!NamesClasses(layout)) return false;
  const Pattern pattern(layout);
  Lister lister(storage, {.prefix = folder});
  while (const std::optional<Found> found = lister.Next()) {
    const std::string_view name = std::string_view(found->object.path).substr(folder.size());
    if (IsVisibleImage(name) && pattern.Match(name)) return true;
  }
  return false;
}

// The one folder that a label file's paths start from, if they do not start where it lies.
std::string RootAmong(storage::Storage& storage, const storage::ObjectInfo& table,
                      const Options& options, std::vector<std::string> folders) {
  const LabelFile file{.object = table, .layout = options.layout};
  try {
    if (folders.empty() || FindRoot(storage, file, options, LikelyRoots(file, options))) return "";
    std::erase_if(folders, [&](const std::string& folder) {
      return !FindRoot(storage, file, options, {folder});
    });
  } catch (const Error& error) {
    // It is of another kind, or its driver will say what is wrong.
    if (error.kind() != ErrorKind::kData && error.kind() != ErrorKind::kUsage) throw;
    return "";
  }
  return folders.size() == 1 ? folders[0] : "";
}

}  // namespace

std::vector<Options> OptionsOfEach(ArchiveView& storage, const Options& options) {
  if (options.more_sources.empty()) return {options};
  Options alone = options;
  alone.more_sources.clear();
  std::vector<Options> each;
  std::vector<std::optional<storage::ObjectInfo>> files;
  std::vector<std::string> folders;
  std::vector<bool> fits;
  for (const std::string& source : SourcesIn(options)) {
    each.emplace_back(alone).source = source;
    alone.validation = alone.test = "";
    const std::string path = storage.Enter(source, options.layout);
    const bool is_folder = !files.emplace_back(storage.Stat(path));
    if (is_folder) folders.push_back(storage::AsFolder(path));
    fits.push_back(is_folder && LayoutFits(storage, options.layout, folders.back()));
  }

  const bool any_fits = std::ranges::count(fits, true) > 0;
  for (std::size_t i = 0; i < each.size(); ++i) {
    Options& own = each[i];
    // --layout is for the folders that it fits, or else for the label files.
    const bool takes_layout = any_fits ? fits[i] : files[i] || folders.size() == each.size();
    if (!takes_layout) own.layout.clear();
    if (!files[i] || !own.root.empty()) continue;
    own.root = HoldsPythonRows(own.source) ? storage::Canonical(".")
                                           : RootAmong(storage, *files[i], own, folders);
  }
  return each;
}

OpenedSource::OpenedSource(ArchiveView& storage, const Options& options, const Settings& settings,
                           std::vector<std::string> classes, bool labelled_elsewhere)
    : context_{
          storage,
          options,
          LocationsIn(storage, options, settings),
          settings.dataset.empty() ? "" : storage::AsFolder(storage::Canonical(settings.dataset)),
          settings.ways,
          settings.trial_rows.value_or(UINT64_MAX),
          settings.progress} {
  context_.classes = std::move(classes);
  context_.former_rules = settings.former_rules;
  context_.labelled_elsewhere = labelled_elsewhere;
  AddLocations();
}

// Gives each to a driver, and notes how they are read.
void OpenedSource::AddLocations() {
  std::vector<std::string> descriptions(context_.locations.size());
  for (const Kind* kind : Kinds()) {
    Driver& driver = *drivers_.emplace_back(kind, kind->open(context_)).second;
    for (std::size_t i = 0; i < descriptions.size(); ++i) {
      if (!descriptions[i].empty()) continue;
      const Location& location = context_.locations[i];
      const std::optional<std::string> words = driver.Add(location);
      if (!words) continue;
      if (i == 0) kind_ = kind;
      descriptions[i] = location.split
                            ? fmt::format("{}: {}", dataset::SplitName(*location.split), *words)
                            : *words;
    }
  }
  description_ = fmt::format("{}", fmt::join(descriptions, "; "));
}

Overview OpenedSource::overview() const {
  return {.description = description_,
          .notes = context_.notes,
          .multi_label = context_.labels.source().multi_label || options().multi_label,
          .parts_hold_rows = has_label_files(),
          .pattern = context_.pattern,
          .cut_short = context_.labels.rows() >= context_.most_rows,
          .repeated_subjects = context_.labels.summary().repeated_subjects};
}

}  // namespace shardline::source
