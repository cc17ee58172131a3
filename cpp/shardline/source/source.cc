#include "shardline/source/source.h"

#include <fmt/format.h>

#include <algorithm>
#include <mutex>
#include <random>
#include <utility>

#include "shardline/base/error.h"
#include "shardline/base/json/json.h"
#include "shardline/base/text/text.h"
#include "shardline/options/option_list.h"
#include "shardline/source/archives/relay.h"
#include "shardline/source/driver.h"
#include "shardline/source/review/trials.h"
#include "shardline/source/selection/exclusions.h"
#include "shardline/source/selection/path_group.h"
#include "shardline/source/selection/pattern.h"
#include "shardline/source/selection/per_job.h"
#include "shardline/source/selection/relabelling.h"
#include "shardline/storage/paths/path.h"

namespace shardline::source {
namespace {

std::vector<Location> LocationsIn(ArchiveView& storage, const Options& options) {
  using dataset::Split;
  if (options.source.empty()) {
    throw Error(ErrorKind::kUsage, "the source is empty; name class folders or a label file");
  }
  std::vector<Location> all = {{options.source}};
  if (!options.validation.empty()) all.push_back({options.validation, Split::kValidation});
  if (!options.test.empty()) all.push_back({options.test, Split::kTest});
  if (all.size() > 1) all[0].split = Split::kTrain;

  for (Location& location : all) {
    if (std::ranges::count(all, location.path, &Location::path) > 1) {
      throw Error(ErrorKind::kData,
                  "{} is given twice, which puts each of its images in two splits; to divide one "
                  "source, use --split",
                  Printable(location.path));
    }
  }
  for (Location& location : all) {
    location.path = storage.Enter(location.path, options.layout);
    location.file = storage.Stat(location.path);
  }
  return all;
}

void CheckPatterns(const Options& options) {
  for (const std::string& pattern : options.ignore) static_cast<void>(Pattern(pattern));
  if (!options.layout.empty() && !Pattern(options.layout).has_fields()) {
    throw Error(ErrorKind::kUsage,
                "--layout '{}' needs a {{class}}, {{split}} or {{group}}, as in '{}'",
                Printable(options.layout), kSplitFolders);
  }
  if (options.group_by_path.empty()) return;
  if (!options.group_by.empty()) {
    throw Error(ErrorKind::kUsage, "--group-by and --group-by-path conflict; give one of them");
  }
  PathGroup::Check(options.group_by_path);
}

std::uint64_t NewJobId() {
  std::random_device entropy;
  return std::uniform_int_distribution<std::uint64_t>(1)(entropy);
}

}  // namespace

class Source::Impl {
 public:
  Impl(storage::Storage& storage, std::shared_ptr<ArchiveView> archives, const Options& options,
       const Job& job)
      : archives_(std::move(archives)),
        context_{*archives_,
                 options,
                 LocationsIn(*archives_, options),
                 job.dataset.empty() ? "" : storage::AsFolder(storage::Canonical(job.dataset)),
                 job.ways,
                 *archives_,
                 job.trial_rows.value_or(UINT64_MAX),
                 job.progress} {
    exclusions_ = Exclusions::OfJob(storage, options, id_);
    if (!options.relabel.empty()) relabelling_ = ReadOncePerJob<Relabelling>(storage, options, id_);
    if (!job.classes.empty()) {
      context_.classes = ReadClassList(storage, job.classes, options.encoding);
    }
    if (!options.more_sources.empty()) throw Error(ErrorKind::kUsage, "give one source");

    std::string description = AddLocations();
    RefuseIdleFlags(job);
    for (const auto& [kind, driver] : drivers_) driver->Finish();
    overview_ = {.description = std::move(description),
                 .notes = std::move(context_.notes),
                 .multi_label = context_.labels.source().multi_label || options.multi_label,
                 .parts_hold_rows = !context_.labels.source().files.empty(),
                 .exclusions = exclusions_->size(),
                 .pattern = context_.pattern,
                 .cut_short = context_.labels.rows() >= context_.most_rows,
                 .relabelled = relabelling_ ? relabelling_->size() : 0,
                 .extent = WholeExtent()};
  }

  const Overview& overview() const { return overview_; }

  std::optional<Part> NextPart() {
    const std::scoped_lock lock(mutex_);
    for (const auto& [kind, driver] : drivers_) {
      while (std::optional<Slice> slice = driver->NextSlice()) {
        if (archives_->empty() || !kind->may_lie_in_archives)
          return AsPart(kind->plural, *std::move(slice));
        kind->list(*archives_, context_.options, *slice,
                   [&](Entry&& entry) { relay_.Add(std::move(entry)); });
      }
    }
    std::optional<Slice> slice = relay_.NextSlice();
    return slice ? std::optional(AsPart(ArchiveRelay::kKind, *std::move(slice))) : std::nullopt;
  }

 private:
  Part AsPart(std::string_view kind, Slice slice) const {
    return EncodePart({std::string(kind), context_.options, std::move(slice), id_});
  }

  // Gives each to a driver, and returns how they are read.
  std::string AddLocations() {
    std::vector<std::string> descriptions(context_.locations.size());
    for (const Kind* kind : Kinds()) {
      Driver& driver = *drivers_.emplace_back(kind, kind->open(context_)).second;
      for (std::size_t i = 0; i < descriptions.size(); ++i) {
        if (!descriptions[i].empty()) continue;
        const Location& location = context_.locations[i];
        const std::optional<std::string> words = driver.Add(location);
        if (!words) continue;
        if (i == 0) main_kind_ = kind;
        descriptions[i] = location.split
                              ? fmt::format("{}: {}", dataset::SplitName(*location.split), *words)
                              : *words;
      }
    }
    return fmt::format("{}", fmt::join(descriptions, "; "));
  }

  // Kinds measure it differently, so a mix of them has none.
  Extent WholeExtent() const {
    std::vector<Extent> extents;
    for (const auto& [kind, driver] : drivers_) {
      if (!driver->empty()) extents.push_back(driver->extent());
    }
    return extents.size() == 1 ? extents[0] : Extent();
  }

  void RefuseIdleFlags(const Job& job) const {
    Options options = context_.options;
    if (!options.exclude.empty() || !options.relabel.empty() || !job.classes.empty() ||
        !archives_->empty()) {
      options.encoding.clear();  // They use it.
    }
    Json given = OptionsToJson(options);
    const Json defaults = OptionsToJson({});
    for (const auto& [kind, driver] : drivers_) {
      if (driver->empty()) continue;
      for (const std::string& flag : kind->flags) given.erase(flag);
    }
    for (const auto& [kind, driver] : drivers_) {
      for (const std::string& flag : kind->flags) {
        if (!given.contains(flag) || given[flag] == defaults.value(flag, Json())) continue;
        throw Error(ErrorKind::kUsage,
                    "{} is for {}, but {} is {}; leave it out, or give those as the source",
                    options::FlagOf(flag), kind->plural, Printable(options.source),
                    main_kind_->singular);
      }
    }
  }

  const std::uint64_t id_ = NewJobId();
  const std::shared_ptr<ArchiveView> archives_;
  ArchiveRelay relay_{*archives_};
  Context context_;
  std::shared_ptr<const Exclusions> exclusions_;    // Held for the parts that are listed here.
  std::shared_ptr<const Relabelling> relabelling_;  // Likewise.
  std::vector<std::pair<const Kind*, std::unique_ptr<Driver>>> drivers_;
  const Kind* main_kind_ = nullptr;
  Overview overview_;
  std::mutex mutex_;
};

Source::Source(storage::Storage& storage, const Options& options, const Job& job) {
  const Options canonical = OptionsFromJson(OptionsToJson(options));
  CheckPatterns(canonical);
  // It outlasts a failure, so that the trials need not read the archives again.
  const auto archives = std::make_shared<ArchiveView>(storage, canonical, job.progress);
  try {
    impl_ = std::make_unique<Impl>(storage, archives, canonical, job);
  } catch (const Error& error) {
    if (!error.invites_suggestions() || job.trial_rows) throw;
    const Suggestions ways = error.suggestions();
    throw error.With(
        TryWays(storage, canonical, job, ways.empty() ? OtherWays(storage, canonical, {}) : ways));
  }
}

Source::~Source() = default;

const Overview& Source::overview() const { return impl_->overview(); }

std::optional<Part> Source::NextPart() { return impl_->NextPart(); }

std::string Overview::Announcement() const {
  return fmt::format("Reading {}{}{}", description, pattern.empty() ? "" : ", as ",
                     Printable(pattern));
}

Json OverviewToJson(const Overview& overview) {
  return {{"description", overview.description},
          {"announcement", overview.Announcement()},
          {"notes", overview.notes},
          {"multi_label", overview.multi_label},
          {"parts_hold_rows", overview.parts_hold_rows},
          {"exclusions", overview.exclusions},
          {"pattern", EscapeBytes(overview.pattern)},
          {"relabelled", overview.relabelled}};
}

Overview OverviewFromJson(const Json& json) {
  return {.description = json.at("description"),
          .notes = json.at("notes"),
          .multi_label = json.at("multi_label"),
          .parts_hold_rows = json.at("parts_hold_rows"),
          .exclusions = json.at("exclusions"),
          .pattern = UnescapeBytes(json.value("pattern", "")),
          .relabelled = json.value("relabelled", std::size_t{0})};
}

}  // namespace shardline::source
