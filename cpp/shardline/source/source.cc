#include "shardline/source/source.h"

#include <fmt/format.h>

#include <algorithm>
#include <mutex>
#include <random>
#include <set>
#include <utility>

#include "shardline/base/error.h"
#include "shardline/base/json/json.h"
#include "shardline/base/text/text.h"
#include "shardline/options/option_list.h"
#include "shardline/source/archives/relay.h"
#include "shardline/source/combination.h"
#include "shardline/source/drivers/driver.h"
#include "shardline/source/listing/entry_codec.h"
#include "shardline/source/review/review.h"
#include "shardline/source/selection/finisher.h"
#include "shardline/source/text/pattern.h"
#include "shardline/storage/paths/path.h"

namespace shardline::source {
namespace {

void CheckPlaces(const Options& options) {
  if (options.source.empty()) {
    throw Error(ErrorKind::kUsage, "the source is empty; name class folders or a label file");
  }
  std::set<std::string> places;
  for (const std::string& path : SourcesIn(options)) {
    if (places.insert(path).second) continue;
    throw Error(ErrorKind::kUsage, "{} is given twice; give it once", Printable(path));
  }
  for (const std::string& path : {options.validation, options.test}) {
    if (path.empty() || places.insert(path).second) continue;
    throw Error(ErrorKind::kData,
                "{} is given twice, which puts each of its images in two splits; to divide one "
                "source, use --split",
                Printable(path));
  }
}

void CheckPatterns(const Options& options) {
  for (const std::string& pattern : options.ignore) static_cast<void>(Pattern(pattern));
  if (!options.layout.empty() && !Pattern(options.layout).has_fields()) {
    throw Error(ErrorKind::kUsage,
                "--layout '{}' needs a {{class}}, {{split}} or {{group}}, as in '{}'",
                Printable(options.layout), kSplitFolders);
  }
  if (options.group_by_path.empty()) return;
  if (NamesGroupColumn(options)) {
    throw Error(ErrorKind::kUsage, "--group-by and --group-by-path conflict; give one of them");
  }
  GroupPattern(options);
}

Suggestions WaysAfter(const Error& error, storage::Storage& storage, const Options& options,
                      const Settings& settings) {
  const Suggestions ways = error.suggestions();
  return TryWays(storage, options, settings, ways.empty() ? OtherWays(storage, options, {}) : ways);
}

std::uint64_t NewListingId() {
  thread_local std::random_device entropy;  // Opening one is slow in a virtual machine.
  return std::uniform_int_distribution<std::uint64_t>(1)(entropy);
}

const Kind& KindCalled(std::string_view name) {
  const auto kind = std::ranges::find(Kinds(), name, &Kind::plural);
  if (kind != Kinds().end()) return **kind;
  throw Error(ErrorKind::kData, "a part of the listing was made by another build of Shardline");
}

// A line of JSON, and then the payload.
Part EncodePart(const PartContents& contents) {
  return CompactJson(ToWire(contents)) + "\n" + contents.slice.payload;
}

PartContents DecodePart(const Part& part) {
  const std::string_view line = std::string_view(part).substr(0, part.find('\n'));
  PartContents contents = ReadJson(line, "a part of the listing", FromWire<PartContents>);
  contents.slice.payload = part.substr(std::min(line.size() + 1, part.size()));
  return contents;
}

}  // namespace

class Source::Impl {
 public:
  Impl(storage::Storage& storage, std::shared_ptr<ArchiveView> archives, Options options,
       Settings settings)
      : archives_(std::move(archives)),
        options_(std::move(options)),
        settings_(std::move(settings)),
        finisher_(storage, options_, id_) {
    settings_.former_rules &= options_.more_sources.empty();
    OpenSources(storage);
    RefuseIdleFlags();
    const bool any_label_files = std::ranges::any_of(sources_, &OpenedSource::has_label_files);
    for (const auto& source : sources_) {
      for (const auto& [kind, driver] : source->drivers()) {
        // An empty driver would miss what is in another source.
        if (!driver->empty() || !any_label_files) driver->Finish();
      }
    }
    if (sources_.size() > 1 || sources_[0]->context().lists_omitted) {
      combination_.emplace(storage, options_, settings_, id_, sources_);
    }
    Survey();
  }

  const Overview& overview() const { return overview_; }

  std::optional<Part> NextPart() {
    const std::scoped_lock lock(mutex_);
    std::optional<PartContents> part = combination_ ? NextCombined() : NextAlone();
    if (!part) {
      std::optional<Slice> slice = relay_.NextSlice();
      if (!slice) return std::nullopt;
      part = {.kind = std::string(ArchiveRelay::kKind), .slice = *std::move(slice)};
    }
    part->options = sources_[0]->options();
    part->listing = id_;
    return EncodePart(*part);
  }

 private:
  void OpenSources(storage::Storage& storage) {
    std::vector<std::string> classes;
    if (!settings_.classes.empty())
      classes = ReadClassList(storage, settings_.classes, options_.encoding);
    const std::vector<Options> each = OptionsOfEach(*archives_, options_);
    sources_.resize(each.size());
    // Files first, as a folder needs no classes beside a label file.
    bool has_label_files = false;
    for (const bool of_files : {true, false}) {
      for (std::size_t i = 0; i < each.size(); ++i) {
        const std::string& path = each[i].source;
        if (sources_[i] ||
            (of_files && path.find('*') == std::string::npos && !archives_->Stat(path)))
          continue;
        try {
          sources_[i] = std::make_unique<OpenedSource>(*archives_, each[i], settings_, classes,
                                                       has_label_files);
        } catch (const Error& error) {
          if (each.size() == 1 || !error.invites_suggestions() || settings_.trial_rows) throw;
          const Suggestions ways = ForSource(i, WaysAfter(error, storage, each[i], settings_));
          throw ways.empty() ? Error(error.kind(), "{}", error.what()) : error.With(ways);
        }
        has_label_files |= of_files && sources_[i]->has_label_files();
      }
    }
  }

  void Survey() {
    constexpr std::size_t kMostDescribed = 4;
    overview_ = sources_[0]->overview();
    overview_.extent = WholeExtent();
    for (std::size_t i = 1; i < sources_.size(); ++i) {
      const Overview later = sources_[i]->overview();
      if (i < kMostDescribed) overview_.description += "; and " + later.description;
      overview_.notes.insert(overview_.notes.end(), later.notes.begin(), later.notes.end());
      overview_.multi_label |= later.multi_label;
      overview_.cut_short |= later.cut_short;
      dataset::AddTally(overview_.repeated_subjects, later.repeated_subjects);
    }
    if (sources_.size() > kMostDescribed) {
      overview_.description += fmt::format("; and {} more", sources_.size() - kMostDescribed);
    }
  }

  // Kinds measure it differently, so a mix of them has none.
  Extent WholeExtent() const {
    std::set<const Kind*> kinds;
    Extent whole;
    for (const auto& source : sources_) {
      for (const auto& [kind, driver] : source->drivers()) {
        if (!driver->empty()) kinds.insert(kind);
        whole.most_entries += driver->empty() ? 0 : driver->extent().most_entries;
        whole.bytes += driver->extent().bytes;
      }
    }
    if (combination_ && whole.bytes == 0) return {.most_entries = combination_->mentions()};
    return kinds.size() == 1 ? whole : Extent();
  }

  std::optional<PartContents> NextAlone() {
    const bool rest_to_train = HasSplitsApart(options_);
    for (const auto& [kind, driver] : sources_[0]->drivers()) {
      while (std::optional<Slice> slice = driver->NextSlice()) {
        if (archives_->empty() || !kind->may_lie_in_archives) {
          return PartContents{.kind = std::string(kind->plural),
                              .slice = *std::move(slice),
                              .rest_to_train = rest_to_train};
        }
        kind->list(*archives_, options_, *slice, [&, listed = kind](Entry&& entry) {
          if (rest_to_train) SendRestToTrain(*listed, entry);
          relay_.Add(std::move(entry));
        });
      }
    }
    return std::nullopt;
  }

  std::optional<PartContents> NextCombined() {
    constexpr std::size_t kPartBytes = 1 << 20;
    PartContents part{.kind = std::string(ArchiveRelay::kKind)};
    while (part.slice.payload.size() < kPartBytes) {
      std::optional<Entry> entry = combination_->NextEntry();
      if (!entry) break;
      if (archives_->Holds(entry->path)) {
        relay_.Add(*std::move(entry));
      } else {
        AddToBatch(part.slice.payload, *entry);
      }
    }
    return part.slice.payload.empty() ? combination_->NextShard() : part;
  }

  void RefuseIdleFlags() const {
    Options options = options_;
    if (!options.exclude.empty() || !options.relabel.empty() || !settings_.classes.empty() ||
        !archives_->empty()) {
      options.encoding.clear();  // They use it.
    }
    if (!NamesGroupColumn(options)) options.group_by.clear();
    Json given = GivenOptions(options);
    for (const auto& source : sources_) {
      for (const auto& [kind, driver] : source->drivers()) {
        if (driver->empty()) continue;
        for (const std::string& flag : kind->flags) given.erase(flag);
      }
    }
    for (const Kind* kind : Kinds()) {
      for (const std::string& flag : kind->flags) {
        if (!given.contains(flag)) continue;
        throw Error(ErrorKind::kUsage,
                    "{} is for {}, but {} is {}; leave it out, or give those as the source",
                    options::FlagOf(flag), kind->plural, Printable(options.source),
                    sources_[0]->kind().singular);
      }
    }
  }

  const std::uint64_t id_ = NewListingId();
  const std::shared_ptr<ArchiveView> archives_;
  const Options options_;
  Settings settings_;
  ArchiveRelay relay_{*archives_};
  const Finisher finisher_;  // Holds the files that it reads, for the parts that are listed here.
  std::vector<std::unique_ptr<OpenedSource>> sources_;
  std::optional<Combination> combination_;  // Where a file may be named more than once.
  Overview overview_;
  std::mutex mutex_;
};

Source::Source(storage::Storage& storage, const Options& options, const Settings& settings) {
  const Options canonical = OptionsFromJson(GivenOptions(options));
  CheckPatterns(canonical);
  CheckPlaces(canonical);
  // It outlasts a failure, so that the trials need not read the archives again.
  const auto archives = std::make_shared<ArchiveView>(storage, canonical, settings.progress);
  try {
    impl_ = std::make_unique<Impl>(storage, archives, canonical, settings);
  } catch (const Error& error) {
    if (!error.invites_suggestions() || settings.trial_rows) throw;
    throw error.With(WaysAfter(error, storage, canonical, settings));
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
          {"pattern", EscapeBytes(overview.pattern)},
          {"repeated_subjects", NamedValuesToJson(overview.repeated_subjects)}};
}

Overview OverviewFromJson(const Json& json) {
  return {.description = json.at("description"),
          .notes = json.at("notes"),
          .multi_label = json.at("multi_label"),
          .parts_hold_rows = json.at("parts_hold_rows"),
          .pattern = UnescapeBytes(json.value("pattern", "")),
          .repeated_subjects = NamedValuesFromJson<std::uint64_t>(json.at("repeated_subjects"))};
}

void List(storage::Storage& storage, const Part& part, const std::function<void(Entry&&)>& emit) {
  const PartContents contents = DecodePart(part);
  Finisher finisher(storage, contents.options, contents.listing);
  const auto finish = [&](Entry&& entry) {
    finisher.Apply(entry);
    emit(std::move(entry));
  };
  if (contents.kind == ArchiveRelay::kKind) {
    return ArchiveRelay::List(storage, contents.slice, finish);
  }
  const Kind& kind = KindCalled(contents.kind);
  kind.list(storage, contents.options, contents.slice, [&](Entry&& entry) {
    if (contents.rest_to_train) SendRestToTrain(kind, entry);
    if (!contents.prefix.empty()) NameAsLater(contents.prefix, entry);
    finish(std::move(entry));
  });
}

}  // namespace shardline::source
