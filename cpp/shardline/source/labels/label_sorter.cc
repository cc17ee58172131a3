#include "shardline/source/labels/label_sorter.h"

#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include <algorithm>
#include <cstring>
#include <set>
#include <utility>

#include "shardline/base/error.h"

namespace shardline::source {
namespace {

enum RowField : std::uint8_t { kFileField = 1, kPathField, kLabelField, kSplitField, kGroupField };

// The line comes last, so that two rows are easily compared without it.
void EncodeRow(std::size_t file, const Row& row, std::string& bytes) {
  bytes.clear();
  protozero::pbf_writer writer(bytes);
  writer.add_uint64(kFileField, file);
  writer.add_bytes(kPathField, row.path);
  for (const std::string& label : row.labels) writer.add_bytes(kLabelField, label);
  if (row.split) writer.add_enum(kSplitField, static_cast<int>(*row.split));
  if (!row.group.empty()) writer.add_bytes(kGroupField, row.group);
  bytes.append(reinterpret_cast<const char*>(&row.line), sizeof(row.line));
}

std::string_view WithoutLine(std::string_view encoded_row) {
  return encoded_row.substr(0, encoded_row.size() - sizeof(Row::line));
}

KeyedRow DecodeRow(const BlockCursor& pair, const LabelSource& source) {
  KeyedRow keyed{.key = pair.key()};
  Row& row = keyed.row;
  const std::string_view fields = WithoutLine(pair.value());
  std::memcpy(&row.line, fields.data() + fields.size(), sizeof(row.line));
  for (protozero::pbf_reader reader(fields.data(), fields.size()); reader.next();) {
    // clang-format off
    switch (reader.tag()) {
      case kFileField:  keyed.file = &source.files.at(reader.get_uint64()); break;
      case kPathField:  row.path = reader.get_bytes(); break;
      case kLabelField: row.labels.push_back(reader.get_bytes()); break;
      case kSplitField: row.split = dataset::kSplits.at(reader.get_enum()); break;
      case kGroupField: row.group = reader.get_bytes(); break;
      default: throw Error(ErrorKind::kData, "a row was encoded by another build of Shardline");
    }
    // clang-format on
  }
  return keyed;
}

}  // namespace

LabelSummary LabelSorter::Add(storage::Storage& storage, LabelFile file, const Options& options,
                              const NameRange& range) {
  std::string encoded;
  LabelSummary summary =
      ScanLabelFile(storage, file, options, [&](const std::string& key, const Row& row) {
        if (!range.Holds(key)) return;
        EncodeRow(source_.files.size(), row, encoded);
        sorter_.Add(key, encoded);
        ++rows_;
      });
  file.split_folders &= summary.in_split_folders;
  source_.files.push_back(std::move(file));
  source_.multi_label |=
      summary.multi_label || options.multi_label || !options.label_separator.empty();
  return summary;
}

std::optional<SortedRows> LabelSorter::Next(int ways) {
  // A few rows are not worth a task, and many would take too much memory to list.
  constexpr std::uint64_t kFewestRows = 2'000;
  constexpr std::uint64_t kMostRows = 50'000;
  constexpr std::size_t kMostBytes = 4 << 20;  // Before the block shortens them.
  const std::uint64_t blocks = std::clamp<std::uint64_t>(rows_ / kFewestRows, 1, std::max(ways, 1));
  const std::uint64_t most_rows = std::min((rows_ + blocks - 1) / blocks, kMostRows);

  if (next_ == nullptr) next_ = sorter_.Next();
  if (next_ == nullptr) return std::nullopt;
  NameRange range{.start = next_->key()};
  BlockBuilder block;
  std::string key;
  std::set<std::string, std::less<>> said;  // By the rows for `key`.
  std::size_t bytes = 0;
  for (std::uint64_t rows = 0; next_ != nullptr; next_ = sorter_.Next(), ++rows) {
    if (next_->key() != key) {
      if (rows >= most_rows || bytes >= kMostBytes) break;
      key = next_->key();
      said.clear();
    }
    // A repeated row says nothing new, and any number of them would have to share a block.
    if (!said.emplace(WithoutLine(next_->value())).second) continue;
    block.Add(key, next_->value());
    bytes += key.size() + next_->value().size();
  }
  if (next_ != nullptr) range.end = next_->key();
  return SortedRows{std::move(range), block.Take()};
}

std::vector<KeyedRow> DecodeRows(std::string block, const LabelSource& source) {
  std::vector<KeyedRow> rows;
  for (BlockCursor pair(std::move(block)); pair.Next();) rows.push_back(DecodeRow(pair, source));
  return rows;
}

}  // namespace shardline::source
