#include <algorithm>
#include <optional>
#include <utility>

#include "shardline/base/error.h"
#include "shardline/base/text/spelling.h"
#include "shardline/base/text/text.h"
#include "shardline/source/archives/relay.h"
#include "shardline/source/driver.h"
#include "shardline/source/selection/exclusions.h"
#include "shardline/source/selection/path_group.h"
#include "shardline/source/selection/pattern.h"
#include "shardline/source/selection/per_job.h"
#include "shardline/source/selection/relabelling.h"
#include "shardline/source/source.h"

namespace shardline::source {
namespace {

const Kind& KindCalled(std::string_view name) {
  const auto kind = std::ranges::find(Kinds(), name, &Kind::plural);
  if (kind != Kinds().end()) return **kind;
  throw Error(ErrorKind::kData, "a part of the listing was made by another build of Shardline");
}

void SetGroup(PathGroup& groups, Entry& entry) {
  entry.group = groups.Of(entry.name);
  // Only images that may yet be dealt out to the splits need a group.
  if (!entry.group.empty() || (entry.split && entry.split != dataset::Split::kTrain)) return;
  throw Error(ErrorKind::kData,
              "--group-by-path finds no group in {}; the pattern must match every image's path",
              Printable(entry.name));
}

void MergeClasses(Entry& entry) {
  for (std::vector<std::string>* labels : {&entry.labels, &entry.lost_labels}) {
    for (std::string& label : *labels) label = FoldedName(label);
    std::ranges::sort(*labels);
    labels->erase(std::ranges::unique(*labels).begin(), labels->end());
  }
  for (auto& [name, number] : entry.class_numbers) name = FoldedName(name);
}

}  // namespace

void List(storage::Storage& storage, const Part& part, const std::function<void(Entry&&)>& emit) {
  const PartContents contents = DecodePart(part);
  const Options& options = contents.options;
  std::optional<PathGroup> groups;
  if (!options.group_by_path.empty()) groups.emplace(options.group_by_path);
  const auto exclusions = Exclusions::OfJob(storage, options, contents.job);
  const auto relabelling = options.relabel.empty()
                               ? nullptr
                               : ReadOncePerJob<Relabelling>(storage, options, contents.job);
  const std::vector<Pattern> ignored(options.ignore.begin(), options.ignore.end());
  const auto finish = [&](Entry&& entry) {
    const auto matches = [&](const Pattern& pattern) {
      return pattern.Match(entry.name).has_value();
    };
    if (entry.kind != EntryKind::kIgnored && std::ranges::any_of(ignored, matches)) {
      Ignore(entry, "left_out", "--ignore matches it");
    }
    if (entry.kind != EntryKind::kIgnored && exclusions->Holds(entry)) {
      entry.kind = EntryKind::kIgnored;
      entry.reason = kExcludedReason;
      entry.detail = "--exclude names it";
    }
    if (relabelling) relabelling->Apply(entry);
    if (options.merge_classes) MergeClasses(entry);
    if (groups && entry.kind == EntryKind::kImage) SetGroup(*groups, entry);
    emit(std::move(entry));
  };
  if (contents.kind == ArchiveRelay::kKind)
    return ArchiveRelay::List(storage, contents.slice, finish);
  KindCalled(contents.kind).list(storage, options, contents.slice, finish);
}

}  // namespace shardline::source
