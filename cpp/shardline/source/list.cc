#include <optional>
#include <utility>
#include <variant>

#include "shardline/base/error.h"
#include "shardline/base/text.h"
#include "shardline/source/exclusions.h"
#include "shardline/source/part.h"
#include "shardline/source/path_group.h"
#include "shardline/source/source.h"

namespace shardline::source {
namespace {

void SetGroup(PathGroup& groups, Entry& entry) {
  entry.group = groups.Of(entry.name);
  // Only images that may yet be dealt out to the splits need a group.
  if (!entry.group.empty() || (entry.split && entry.split != dataset::Split::kTrain)) return;
  throw Error(ErrorKind::kData,
              "--group-by-path finds no group in {}; the pattern must match every image's path",
              Printable(entry.name));
}

}  // namespace

void List(storage::Storage& storage, const Part& part, const std::function<void(Entry&&)>& emit) {
  const Share share = ReadPart(part);
  std::optional<PathGroup> groups;
  if (!share.options.group_by_path.empty()) groups.emplace(share.options.group_by_path);
  const Exclusions exclusions(storage, share.options);
  const auto finish = [&](Entry&& entry) {
    if (entry.kind != EntryKind::kIgnored && exclusions.Holds(entry)) {
      entry.kind = EntryKind::kIgnored;
      entry.reason = kExcludedReason;
      entry.detail = "--exclude names it";
    }
    if (groups && entry.kind == EntryKind::kImage) SetGroup(*groups, entry);
    emit(std::move(entry));
  };

  if (const auto* records = std::get_if<RecordSource>(&share.source)) {
    return ListRecords(storage, *records, finish);
  }
  if (const auto* labels = std::get_if<LabelSource>(&share.source)) {
    return ListLabelled(storage, *labels, share.options, share.range, finish);
  }
  FolderReader reader(storage, std::get<FolderSource>(share.source), share.range);
  while (std::optional<Entry> entry = reader.Next()) finish(std::move(*entry));
}

}  // namespace shardline::source
