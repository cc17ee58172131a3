#include "shardline/source/labels/label_source.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <iterator>
#include <map>
#include <utility>

#include "shardline/base/error.h"
#include "shardline/base/text/text.h"
#include "shardline/source/labels/matching/locate.h"
#include "shardline/source/labels/matching/row_codec.h"
#include "shardline/source/sorting/sorter.h"
#include "shardline/source/text/names.h"

namespace shardline::source {
namespace {

struct KeyedRow {
  std::string key;
  const LabelFile* file = nullptr;
  Row row = {};
};

std::string PlaceOf(const KeyedRow& keyed) {
  return fmt::format("{}, line {}", Printable(keyed.file->object.path), keyed.row.line);
}

Entry EntryForRow(const KeyedRow& keyed, Reference reference, Located located) {
  if (!located.rival.empty()) {
    throw Error(ErrorKind::kData, "{}: '{}' could be {} or {}; write the file's whole name",
                PlaceOf(keyed), Printable(keyed.row.path), Printable(located.file->path),
                Printable(located.rival));
  }
  const LabelFile& file = *keyed.file;
  storage::ObjectInfo object =
      located.file ? std::move(*located.file) : storage::ObjectInfo{std::move(reference.path)};
  Entry entry{.path = std::move(object.path),
              .version = std::move(object.version),
              .size = object.size,
              .crc32c = object.crc32c,
              .labels = keyed.row.labels,
              .split = file.split ? file.split : keyed.row.split,
              .group = keyed.row.group,
              .columns = keyed.row.columns};
  if (!located.file && !keyed.row.stored) {
    entry.kind = EntryKind::kRejected;
    entry.reason = located.unreadable ? "unreadable" : "missing";
  }
  entry.name = entry.path;
  if (IsOnDisk(keyed.row.path) && entry.path.starts_with(file.base)) {
    entry.name.erase(0, file.base.size());
  } else if (!storage::IsAbsolute(keyed.row.path)) {
    entry.name = std::filesystem::path(entry.path).lexically_relative(file.base);
  }
  if (!entry.split && file.split_folders) entry.split = SplitCalled(FirstFolder(entry.name));
  if (const std::optional<StoredImage>& stored = keyed.row.stored) {
    entry.path = ImagesOfPythonRows(file.object.path);
    entry.version = stored->version;
    entry.size = stored->size;
    entry.offset = stored->offset;
    entry.crc32c.reset();
  }
  return entry;
}

void MakeWhole(std::vector<std::string>& labels) {
  for (std::string& label : labels) label = WithoutZeroFraction(label);
  SortDistinct(labels);
}

void ApplyLayout(const Pattern& layout, Entry& entry) {
  const std::optional<Placement> place = layout.Match(entry.name);
  if (!place) {
    if (entry.kind == EntryKind::kImage) Ignore(entry, kUnmatchedReason, kUnmatchedDetail);
    return;
  }
  if (!place->label.empty()) entry.labels = {place->label};
  if (!entry.split) entry.split = place->split;
  if (entry.group.empty()) entry.group = place->group;
}

// An image, and the first row that names it.
struct Claim {
  Entry entry;
  const KeyedRow* first;
  bool negative = false;  // As any of its rows is.
  bool uncertain = false;
  bool set_aside = false;
};

// The job's folders, with their patterns compiled.
using Reserved = std::vector<std::pair<const FolderSource*, Pattern>>;

void Merge(Claim& claim, const KeyedRow& keyed, const Entry& again, bool multi_label) {
  Entry& entry = claim.entry;
  const auto conflict = [&](std::string_view what, const auto& here, const auto& there,
                            std::string_view advice) {
    const bool same_file = keyed.file == claim.first->file;
    return Error(ErrorKind::kData, "{}: {} {}: '{}' here and '{}' {}; {}", PlaceOf(keyed),
                 Printable(entry.name), what, Printable(here), Printable(there),
                 same_file ? fmt::format("on line {}", claim.first->row.line)
                           : "in " + PlaceOf(*claim.first),
                 advice);
  };
  // Beside a file for one split, a row that names none is for train.
  const bool are_apart = keyed.file->split != claim.first->file->split;
  const dataset::Split here = again.split.value_or(dataset::Split::kTrain);
  const dataset::Split there = entry.split.value_or(dataset::Split::kTrain);
  if (here != there && (are_apart || (entry.split && again.split))) {
    throw conflict("is in two splits", dataset::SplitName(here), dataset::SplitName(there),
                   "keep it in one");
  }
  if (!entry.group.empty() && !again.group.empty() && entry.group != again.group) {
    throw conflict("is in two groups", again.group, entry.group, "keep it in one");
  }
  if (!multi_label && !entry.labels.empty() && !again.labels.empty() &&
      entry.labels != again.labels) {
    throw conflict("has two labels", again.labels[0], entry.labels[0],
                   "keep one, or pass --multi-label to keep both")
        .With({Giving("multi_label", "true",
                      fmt::format("several labels for an image, with classes such as {}, {}",
                                  Printable(entry.labels[0]), Printable(again.labels[0])))});
  }
  // A layout may fit only one spelling of an image's path.
  if (entry.kind == EntryKind::kIgnored && again.kind == EntryKind::kImage) {
    entry.kind = EntryKind::kImage;
    entry.name = again.name;
    entry.reason = entry.detail = "";
  }
  if (!entry.split) entry.split = again.split;
  if (entry.group.empty()) entry.group = again.group;
  entry.columns = std::max(entry.columns, again.columns);  // Whatever the order of the rows.
  std::vector<std::string> labels;
  std::ranges::set_union(entry.labels, again.labels, std::back_inserter(labels));
  entry.labels = std::move(labels);
}

void RefuseIfInFolderSource(const Claim& claim, const Reserved& reserved) {
  const Entry& entry = claim.entry;
  for (const auto& [folder, pattern] : reserved) {
    if (!Place(*folder, pattern, entry.path) || IsHidden(entry.path.substr(folder->root.size()))) {
      continue;
    }
    throw Error(ErrorKind::kData,
                "{}: {} is in two splits: it is named here, and lies in the class folders of {}; "
                "move it out, or list all the images in one label file with a split column",
                PlaceOf(*claim.first), Printable(entry.name), Printable(folder->root));
  }
}

Entry Finish(Claim claim, const LabelSource& source, const Reserved& reserved) {
  Entry& entry = claim.entry;
  if (claim.set_aside && entry.labels.empty()) {
    Ignore(entry, "unlabelled", "--unlabelled names its label");
  }
  if (entry.kind == EntryKind::kIgnored) return std::move(entry);
  // No line number: the same rows in another order must give the same dataset.
  const auto reject = [&](const std::string& reason, std::string_view says) {
    const std::string name = Printable(storage::NameOf(claim.first->file->object.path));
    Reject(entry, reason, says.empty() ? "permission denied" : fmt::format("{} {}", name, says));
  };
  if (entry.kind == EntryKind::kRejected) {
    reject(entry.reason, entry.reason == "missing" ? "names it, but there is no such file" : "");
    return std::move(entry);
  }
  RefuseIfInFolderSource(claim, reserved);
  const bool is_negative = source.negatives == "keep" ||
                           (source.negatives.empty() && claim.negative && source.multi_label);
  if (claim.uncertain) {
    reject("uncertain", "marks one of its classes as uncertain");
  } else if (entry.labels.empty() && !is_negative) {
    reject("unlabelled", "gives it no label");
  }
  return std::move(entry);
}

}  // namespace

void ListSortedRows(storage::Storage& storage, const LabelSource& source, std::string block,
                    const std::function<void(Entry&&)>& emit) {
  std::vector<KeyedRow> rows;  // In order of key, file and line, with all the rows of each key.
  std::vector<Reference> references;
  for (BlockCursor pair(std::move(block)); pair.Next();) {
    std::size_t number = 0;
    Row row = DecodeRow(pair.value(), number);
    const LabelFile& file = source.files.at(number);
    if (!row.stored) references.push_back(ResolvePath(file.root, row.path));
    rows.push_back({pair.key(), &file, std::move(row)});
  }
  std::vector<Located> located = Locate(storage, references);
  Reserved reserved;
  for (const FolderSource& folder : source.folders)
    reserved.emplace_back(&folder, folder.PatternText());
  std::map<const LabelFile*, Pattern> layouts;
  for (const LabelFile& file : source.files) {
    if (!file.layout.empty()) layouts.emplace(&file, file.layout);
  }

  std::map<std::string, Claim> claims;  // For one key, by path.
  for (std::size_t i = 0, next = 0; i < rows.size(); ++i) {
    const Row& row = rows[i].row;
    Entry entry = row.stored
                      ? EntryForRow(rows[i], ResolvePath(rows[i].file->root, row.path), {})
                      : EntryForRow(rows[i], std::move(references[next]), std::move(located[next]));
    next += row.stored ? 0 : 1;
    if (source.whole_labels) MakeWhole(entry.labels);
    if (layouts.contains(rows[i].file)) ApplyLayout(layouts.at(rows[i].file), entry);
    const auto [claim, is_new] =
        claims.try_emplace(row.stored ? entry.name + entry.version : entry.path);
    if (is_new) {
      claim->second = {std::move(entry), &rows[i]};
    } else {
      Merge(claim->second, rows[i], entry, source.multi_label);
    }
    claim->second.negative |= row.negative;
    claim->second.uncertain |= row.uncertain;
    claim->second.set_aside |= row.set_aside;
    if (i + 1 < rows.size() && rows[i + 1].key == rows[i].key) continue;
    for (auto& [path, finished] : claims) emit(Finish(std::move(finished), source, reserved));
    claims.clear();
  }
}

}  // namespace shardline::source
