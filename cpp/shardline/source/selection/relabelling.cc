#include "shardline/source/selection/relabelling.h"

#include "shardline/source/selection/exclusions.h"

namespace shardline::source {

std::array<ImageKey, 3> KeysOf(const Entry& entry, const Options& options) {
  const std::string name = NameAsListed(entry.name);
  return {ImageKey(name, OriginOf(entry.split, options)), ImageKey(name, std::nullopt),
          ImageKey(NameAsListed(entry.path), std::nullopt)};
}

std::vector<Row> ReadNewLabels(storage::Storage& storage, const Options& options) {
  const storage::ObjectInfo file = RequireFile(storage, options.relabel, "the --relabel file");
  std::vector<Row> rows;
  // The source's columns are not this file's, and the audit page writes UTF-8.
  const bool is_json = options.relabel.ends_with(".jsonl");
  const std::string encoding = is_json ? "" : options.encoding;
  const auto reader = RowReader::OpenCorrections(storage, file, encoding);
  for (Row row; reader->Next(row);) {
    if (row.labels.empty() && !row.label_list) {
      throw reader->lines().Problem(row.line, "it has no label. To drop an image, use --exclude");
    }
    rows.push_back(row);
  }
  if (rows.empty()) {
    throw Error(ErrorKind::kData,
                "the --relabel file {} names no image. Leave it out, or save it again",
                Printable(options.relabel));
  }
  return rows;
}

Relabelling::Relabelling(storage::Storage& storage, const Options& options) : options_(options) {
  for (Row& row : ReadNewLabels(storage, options)) {
    const auto origin = row.split ? std::optional(OriginOf(row.split, options)) : std::nullopt;
    const ImageKey key(NameAsListed(row.path), origin);
    images_[key] = row.line;
    labels_[key] = std::move(row.labels);
  }
}

const std::vector<std::string>* Relabelling::LabelsOf(const Entry& entry) const {
  for (const ImageKey& key : KeysOf(entry, options_)) {
    if (const auto found = labels_.find(key); found != labels_.end()) return &found->second;
  }
  return nullptr;
}

void Relabelling::Apply(Entry& entry) const {
  const std::vector<std::string>* labels = LabelsOf(entry);
  if (labels == nullptr) return;
  entry.relabelled = true;
  if (entry.kind == EntryKind::kImage) entry.lost_labels = std::exchange(entry.labels, *labels);
}

}  // namespace shardline::source
