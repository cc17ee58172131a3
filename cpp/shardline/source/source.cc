#include "shardline/source/source.h"

#include <fmt/format.h>

#include <algorithm>
#include <mutex>
#include <random>
#include <utility>

#include "shardline/base/error.h"
#include "shardline/base/json.h"
#include "shardline/base/text.h"
#include "shardline/source/driver.h"
#include "shardline/source/exclusions.h"
#include "shardline/source/path_group.h"
#include "shardline/storage/path.h"

namespace shardline::source {
namespace {

std::vector<Location> LocationsIn(storage::Storage& storage, const Options& options) {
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
    location.file = storage.Stat(location.path);
  }
  return all;
}

void CheckGrouping(const Options& options) {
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
  Impl(storage::Storage& storage, const Options& options, const Job& job)
      : context_{storage, options, LocationsIn(storage, options),
                 job.dataset.empty() ? "" : storage::AsFolder(storage::Canonical(job.dataset)),
                 job.ways} {
    CheckGrouping(options);
    exclusions_ = Exclusions::OfJob(storage, options, id_);
    context_.notes = exclusions_->notes();
    if (!job.classes.empty())
      ReadClassList(storage, job.classes, options.encoding, &context_.notes);

    std::string description = AddLocations();
    RefuseIdleFlags(job);
    for (const auto& [kind, driver] : drivers_) driver->Finish();
    overview_ = {.description = std::move(description),
                 .notes = std::move(context_.notes),
                 .multi_label = context_.labels.source().multi_label || options.multi_label,
                 .parts_hold_rows = !context_.labels.source().files.empty(),
                 .exclusions = exclusions_->size()};
  }

  const Overview& overview() const { return overview_; }

  std::optional<Part> NextPart() {
    const std::scoped_lock lock(mutex_);
    for (const auto& [kind, driver] : drivers_) {
      if (std::optional<Slice> slice = driver->NextSlice()) {
        return EncodePart({std::string(kind->plural), context_.options, std::move(*slice), id_});
      }
    }
    return std::nullopt;
  }

 private:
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

  void RefuseIdleFlags(const Job& job) const {
    Options options = context_.options;
    if (!options.exclude.empty() || !job.classes.empty()) options.encoding.clear();  // They use it.
    const Json given = OptionsToJson(options);
    for (const auto& [kind, driver] : drivers_) {
      if (!driver->empty()) continue;
      for (std::string flag : kind->flags) {
        if (given.at(flag) == OptionsToJson({}).at(flag)) continue;
        std::ranges::replace(flag, '_', '-');
        throw Error(ErrorKind::kUsage,
                    "--{} is for {}, but {} is {}; leave it out, or give those as the source", flag,
                    kind->plural, Printable(options.source), main_kind_->singular);
      }
    }
  }

  const std::uint64_t id_ = NewJobId();
  Context context_;
  std::shared_ptr<const Exclusions> exclusions_;  // Held for the parts that are listed here.
  std::vector<std::pair<const Kind*, std::unique_ptr<Driver>>> drivers_;
  const Kind* main_kind_ = nullptr;
  Overview overview_;
  std::mutex mutex_;
};

Source::Source(storage::Storage& storage, const Options& options, const Job& job)
    : impl_(std::make_unique<Impl>(storage, OptionsFromJson(OptionsToJson(options)), job)) {}

Source::~Source() = default;

const Overview& Source::overview() const { return impl_->overview(); }

std::optional<Part> Source::NextPart() { return impl_->NextPart(); }

Json OverviewToJson(const Overview& overview) {
  return {{"description", overview.description},
          {"notes", overview.notes},
          {"multi_label", overview.multi_label},
          {"parts_hold_rows", overview.parts_hold_rows},
          {"exclusions", overview.exclusions}};
}

Overview OverviewFromJson(const Json& json) {
  return {json.at("description"), json.at("notes"), json.at("multi_label"),
          json.at("parts_hold_rows"), json.at("exclusions")};
}

}  // namespace shardline::source
