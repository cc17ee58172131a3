#include "shardline/source/labels/matching/label_sorter.h"

#include <algorithm>
#include <set>
#include <utility>

#include "shardline/source/labels/matching/row_codec.h"

namespace shardline::source {

LabelSummary LabelSorter::Add(storage::Storage& storage, LabelFile file, const Options& options,
                              Progress* progress) {
  std::string encoded;
  const auto keep = [&](const std::string& key, const Row& row) {
    EncodeRow(source_.files.size(), row, encoded);
    sorter_.Add(key, encoded);
    ++rows_;
  };
  LabelSummary summary = ScanLabelFile(storage, file, options, keep, progress);
  file.split_folders &= summary.in_split_folders;
  // Where something else names the splits, no column has to.
  if (file.split_folders || file.layout.find("{split}") != std::string::npos ||
      (file.split && file.split != dataset::Split::kTrain)) {
    summary.unread_splits.clear();
  }
  summary_.AddLabelsOf(summary);
  source_.files.push_back(std::move(file));
  source_.multi_label |= summary.multi_label || options.multi_label ||
                         !options.label_separator.empty() || options.negatives == "keep";
  source_.negatives = options.negatives;
  return summary;
}

std::optional<std::string> LabelSorter::Next(int ways) {
  // A few rows are not worth a task, and many would take too much memory to list.
  constexpr std::uint64_t kFewestRows = 2'000;
  constexpr std::uint64_t kMostRows = 50'000;
  constexpr std::size_t kMostBytes = 4 << 20;  // Before the block shortens them.
  const std::uint64_t blocks = std::clamp<std::uint64_t>(rows_ / kFewestRows, 1, std::max(ways, 1));
  const std::uint64_t most_rows = std::min((rows_ + blocks - 1) / blocks, kMostRows);

  if (next_ == nullptr) next_ = sorter_.Next();
  if (next_ == nullptr) return std::nullopt;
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
  return block.Take();
}

}  // namespace shardline::source
