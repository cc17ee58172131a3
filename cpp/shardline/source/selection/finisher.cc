#include "shardline/source/selection/finisher.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "shardline/base/error.h"
#include "shardline/base/text/spelling.h"
#include "shardline/base/text/text.h"
#include "shardline/source/text/names.h"
#include "shardline/storage/storage.h"

namespace shardline::source {
namespace {

void MergeClasses(Entry& entry) {
  for (std::vector<std::string>* labels : {&entry.labels, &entry.lost_labels}) {
    for (std::string& label : *labels) label = FoldedName(label);
    SortDistinct(*labels);
  }
  for (auto& [name, number] : entry.class_numbers) name = FoldedName(name);
}

[[noreturn]] void ThrowFault(const Entry& entry) {
  if (entry.kind == EntryKind::kImage) throw Error(ErrorKind::kData, "{}", entry.fault);
  const std::string pattern = AsPattern(entry.name) + (entry.name.ends_with('/') ? "**" : "");
  throw Error(ErrorKind::kData, "{}", entry.fault)
      .With({Giving("ignore", pattern, "without whatever " + Printable(entry.name) + " holds")});
}

// A `File` that a process reads once for all the parts of a listing. Thread-safe.
template <typename File>
std::shared_ptr<const File> ReadOncePerListing(storage::Storage& storage, const Options& options,
                                               std::uint64_t listing) {
  static std::mutex mutex;
  static std::map<std::uint64_t, std::weak_ptr<const File>> in_use;
  static std::shared_ptr<const File> latest;  // Lasts from one of a worker's parts to the next.
  const std::scoped_lock lock(mutex);
  std::erase_if(in_use, [](const auto& pair) { return pair.second.expired(); });
  latest = in_use[listing].lock();
  if (!latest) in_use[listing] = latest = std::make_shared<File>(storage, options);
  return latest;
}

}  // namespace

Regex GroupPattern(const Options& options) {
  return Regex(ComposeAccents(options.group_by_path), Regex::Text::kUnicode, "--group-by-path");
}

Finisher::Finisher(storage::Storage& storage, const Options& options, std::uint64_t listing)
    : ignored_(options.ignore.begin(), options.ignore.end()),
      merges_classes_(options.merge_classes) {
  if (!options.exclude.empty())
    exclusions_ = ReadOncePerListing<Exclusions>(storage, options, listing);
  if (!options.relabel.empty())
    relabelling_ = ReadOncePerListing<Relabelling>(storage, options, listing);
  if (!options.group_by_path.empty()) groups_ = GroupPattern(options);
}

void Finisher::Apply(Entry& entry) {
  if (entry.kind != EntryKind::kIgnored && IsLeftOut(entry)) {
    Ignore(entry, "left_out", "--ignore matches it");
  }
  if (entry.kind != EntryKind::kIgnored && exclusions_ && exclusions_->Holds(entry)) {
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
  // What the pattern captures, or else what it matches.
  const std::string name = ComposeAccents(entry.OwnName());
  const std::vector<std::string_view> spans = groups_->Search(name);
  entry.group.clear();
  for (std::size_t i = spans.size() > 1 ? 1 : 0; i < spans.size(); ++i) {
    if (!spans[i].empty()) entry.group.append(entry.group.empty() ? "" : "/").append(spans[i]);
  }
  if (spans.size() > 1 && spans[0] == name) return;  // With nothing captured, it stands alone.
  // Only images that may yet be dealt out to the splits need a group.
  if (!entry.group.empty() || (entry.split && entry.split != dataset::Split::kTrain)) return;
  throw Error(ErrorKind::kData,
              "--group-by-path finds no group in {}; the pattern must match every image's path",
              Printable(entry.name));
}

}  // namespace shardline::source
