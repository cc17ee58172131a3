#include "shardline/source/listing/finisher.h"

#include <algorithm>

#include "shardline/base/error.h"
#include "shardline/base/text/spelling.h"
#include "shardline/base/text/text.h"
#include "shardline/source/selection/per_job.h"

namespace shardline::source {
namespace {

void MergeClasses(Entry& entry) {
  for (std::vector<std::string>* labels : {&entry.labels, &entry.lost_labels}) {
    for (std::string& label : *labels) label = FoldedName(label);
    std::ranges::sort(*labels);
    labels->erase(std::ranges::unique(*labels).begin(), labels->end());
  }
  for (auto& [name, number] : entry.class_numbers) name = FoldedName(name);
}

[[noreturn]] void ThrowFault(const Entry& entry) {
  if (entry.kind == EntryKind::kImage) throw Error(ErrorKind::kData, "{}", entry.fault);
  std::string pattern = entry.name;
  std::ranges::replace_if(pattern, [](char c) { return c == '{' || c == '}' || c == '\\'; }, '*');
  if (pattern.ends_with('/')) pattern += "**";
  throw Error(ErrorKind::kData, "{}", entry.fault)
      .With({Giving("ignore", pattern, "without whatever " + Printable(entry.name) + " holds")});
}

}  // namespace

Finisher::Finisher(storage::Storage& storage, const Options& options, std::uint64_t job)
    : ignored_(options.ignore.begin(), options.ignore.end()),
      exclusions_(Exclusions::OfJob(storage, options, job)),
      merges_classes_(options.merge_classes) {
  if (!options.relabel.empty()) relabelling_ = ReadOncePerJob<Relabelling>(storage, options, job);
  if (!options.group_by_path.empty()) groups_.emplace(options.group_by_path);
}

void Finisher::Apply(Entry& entry) {
  if (entry.kind != EntryKind::kIgnored && IsLeftOut(entry)) {
    Ignore(entry, "left_out", "--ignore matches it");
  }
  if (entry.kind != EntryKind::kIgnored && exclusions_->Holds(entry)) {
    entry.kind = EntryKind::kIgnored;
    entry.reason = kExcludedReason;
    entry.detail = "--exclude names it";
  }
  if (relabelling_) relabelling_->Apply(entry);
  if (!entry.fault.empty() && entry.kind != EntryKind::kIgnored && !entry.relabelled) {
    ThrowFault(entry);
  }
  entry.fault.clear();
  if (merges_classes_) MergeClasses(entry);
  if (groups_ && entry.kind == EntryKind::kImage) SetGroup(entry);
}

bool Finisher::IsLeftOut(const Entry& entry) const {
  const auto matches = [&](const Pattern& pattern) {
    return pattern.Match(entry.name) || (entry.prefix_size > 0 && pattern.Match(entry.OwnName()));
  };
  return !entry.outlasts_ignore && std::ranges::any_of(ignored_, matches);
}

void Finisher::SetGroup(Entry& entry) {
  entry.group = groups_->Of(entry.OwnName());
  // Only images that may yet be dealt out to the splits need a group.
  if (!entry.group.empty() || (entry.split && entry.split != dataset::Split::kTrain)) return;
  throw Error(ErrorKind::kData,
              "--group-by-path finds no group in {}; the pattern must match every image's path",
              Printable(entry.name));
}

}  // namespace shardline::source
