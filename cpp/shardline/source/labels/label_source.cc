#include "shardline/source/labels/label_source.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <iterator>
#include <map>
#include <span>
#include <tuple>
#include <utility>

#include "shardline/base/error.h"
#include "shardline/base/text.h"
#include "shardline/source/labels/locate.h"
#include "shardline/source/labels/rows.h"
#include "shardline/source/names.h"

namespace shardline::source {
namespace {

struct KeptRow {
  std::string key;
  const LabelFile* file;
  Row row;
};

std::vector<KeptRow> KeepRows(storage::Storage& storage, const LabelSource& source,
                              const Options& options, const NameRange& range) {
  std::vector<KeptRow> kept;
  for (const LabelFile& file : source.files) {
    const auto reader = RowReader::Open(storage, file.object, OptionsFor(file, options));
    for (Row row; reader->Next(row);) {
      std::string key = KeyOf(ResolvePath(file.root, row.path).path);
      if (range.Holds(key)) kept.push_back({std::move(key), &file, row});
    }
  }
  std::ranges::sort(kept, [](const KeptRow& a, const KeptRow& b) {
    return std::tie(a.key, a.file, a.row.line) < std::tie(b.key, b.file, b.row.line);
  });
  return kept;
}

std::string PlaceOf(const KeptRow& kept) {
  return fmt::format("{}, line {}", Printable(kept.file->object.path), kept.row.line);
}

Entry EntryForRow(const KeptRow& kept, Reference reference, Located located) {
  if (!located.rival.empty()) {
    throw Error(ErrorKind::kData, "{}: '{}' could be {} or {}; write the file's whole name",
                PlaceOf(kept), Printable(kept.row.path), Printable(located.file->path),
                Printable(located.rival));
  }
  const LabelFile& file = *kept.file;
  storage::ObjectInfo object =
      located.file ? std::move(*located.file) : storage::ObjectInfo{std::move(reference.path)};
  Entry entry{.path = std::move(object.path),
              .version = std::move(object.version),
              .size = object.size,
              .labels = kept.row.labels,
              .split = file.split ? file.split : kept.row.split,
              .group = kept.row.group};
  if (!located.file) {
    entry.kind = EntryKind::kRejected;
    entry.reason = located.unreadable ? "unreadable" : "missing";
  }
  entry.name = entry.path;
  if (IsOnDisk(kept.row.path) && entry.path.starts_with(file.base)) {
    entry.name.erase(0, file.base.size());
  } else if (!storage::IsAbsolute(kept.row.path)) {
    entry.name = std::filesystem::path(entry.path).lexically_relative(file.base);
  }
  if (!entry.split && file.split_folders) entry.split = SplitCalled(FirstFolder(entry.name));
  return entry;
}

// An image, and the first row that names it.
struct Claim {
  Entry entry;
  const KeptRow* first;
};

void Merge(Claim& claim, const KeptRow& kept, const Entry& again, bool multi_label) {
  Entry& entry = claim.entry;
  const auto conflict = [&](std::string_view what, const auto& here, const auto& there,
                            std::string_view advice) {
    const bool same_file = kept.file == claim.first->file;
    return Error(ErrorKind::kData, "{}: {} {}: '{}' here and '{}' {}; {}", PlaceOf(kept),
                 Printable(entry.name), what, Printable(here), Printable(there),
                 same_file ? fmt::format("on line {}", claim.first->row.line)
                           : "in " + PlaceOf(*claim.first),
                 advice);
  };
  if (entry.split && again.split && entry.split != again.split) {
    throw conflict("is in two splits", dataset::SplitName(*again.split),
                   dataset::SplitName(*entry.split), "keep it in one");
  }
  if (!entry.group.empty() && !again.group.empty() && entry.group != again.group) {
    throw conflict("is in two groups", again.group, entry.group, "keep it in one");
  }
  if (!multi_label && !entry.labels.empty() && !again.labels.empty() &&
      entry.labels != again.labels) {
    throw conflict("has two labels", again.labels[0], entry.labels[0],
                   "keep one, or pass --multi-label to keep both");
  }
  if (!entry.split) entry.split = again.split;
  if (entry.group.empty()) entry.group = again.group;
  std::vector<std::string> labels;
  std::ranges::set_union(entry.labels, again.labels, std::back_inserter(labels));
  entry.labels = std::move(labels);
}

void RefuseIfInFolderSource(const Claim& claim, const LabelSource& source) {
  const Entry& entry = claim.entry;
  for (const FolderSource& folder : source.folders) {
    if (!ClassFolderOf(folder, entry.path) || IsHidden(entry.path.substr(folder.root.size()))) {
      continue;
    }
    throw Error(ErrorKind::kData,
                "{}: {} is in two splits: it is named here, and lies in the class folders of {}; "
                "move it out, or list all the images in one label file with a split column",
                PlaceOf(*claim.first), Printable(entry.name), Printable(folder.root));
  }
}

Entry Finish(Claim claim, const LabelSource& source) {
  Entry& entry = claim.entry;
  if (entry.kind == EntryKind::kImage) {
    RefuseIfInFolderSource(claim, source);
    if (!entry.labels.empty()) return std::move(entry);
    entry.kind = EntryKind::kRejected;
    entry.reason = "unlabelled";
  }
  // No line number: the same rows in another order must give the same dataset.
  const std::string name = Printable(storage::NameOf(claim.first->file->object.path));
  entry.detail = entry.reason == "unlabelled" ? name + " gives it no label"
                 : entry.reason == "missing"  ? name + " names it, but there is no such file"
                                              : "permission denied";
  entry.labels.clear();
  return std::move(entry);
}

// `rows` holds all the rows of each of its keys.
void ListRows(storage::Storage& storage, const LabelSource& source, std::span<const KeptRow> rows,
              const std::function<void(Entry&&)>& emit) {
  std::vector<Reference> references;
  references.reserve(rows.size());
  for (const KeptRow& kept : rows)
    references.push_back(ResolvePath(kept.file->root, kept.row.path));
  std::vector<Located> located = Locate(storage, references);

  std::map<std::string, Claim> claims;  // For one key, by path.
  for (std::size_t i = 0; i < rows.size(); ++i) {
    Entry entry = EntryForRow(rows[i], std::move(references[i]), std::move(located[i]));
    const auto [claim, is_new] = claims.try_emplace(entry.path);
    if (is_new) {
      claim->second = {std::move(entry), &rows[i]};
    } else {
      Merge(claim->second, rows[i], entry, source.multi_label);
    }
    if (i + 1 < rows.size() && rows[i + 1].key == rows[i].key) continue;
    for (auto& [path, finished] : claims) emit(Finish(std::move(finished), source));
    claims.clear();
  }
}

}  // namespace

Options OptionsFor(const LabelFile& file, Options options) {
  if (file.split && file.split != dataset::Split::kTrain) options.group_by.clear();
  return options;
}

void ListLabelled(storage::Storage& storage, const LabelSource& source, const Options& options,
                  const NameRange& range, const std::function<void(Entry&&)>& emit) {
  constexpr std::size_t kRowsAtOnce = 100'000;
  const std::vector<KeptRow> rows = KeepRows(storage, source, options, range);
  for (std::size_t start = 0, end = 0; start < rows.size(); start = end) {
    end = std::min(start + kRowsAtOnce, rows.size());
    while (end < rows.size() && rows[end].key == rows[end - 1].key) ++end;
    ListRows(storage, source, std::span(rows).subspan(start, end - start), emit);
  }
}

}  // namespace shardline::source
