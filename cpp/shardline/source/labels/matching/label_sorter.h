#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "shardline/source/labels/label_source.h"
#include "shardline/source/sorting/sorter.h"

namespace shardline::source {

// Reads each of a job's label files once, and gives their rows back in blocks, in order of key. So
// the rows for one image meet in one block, wherever they were written.
class LabelSorter {
 public:
  // Keeps the file's rows. It stays `split_folders` only if all its paths bear that out.
  LabelSummary Add(storage::Storage& storage, LabelFile file, const Options& options,
                   Progress* progress = nullptr);

  // Class folders, which no row may point into.
  void Reserve(FolderSource folder) { source_.folders.push_back(std::move(folder)); }

  // Has labels such as 1.0 listed as 1.
  void MakeLabelsWhole() { source_.whole_labels = true; }

  const LabelSummary& summary() const { return summary_; }  // Of all the files' labels.
  const LabelSource& source() const { return source_; }
  std::uint64_t rows() const { return rows_; }

  // The next of about `ways` blocks or more; nothing at the end. No file may be added after it.
  std::optional<std::string> Next(int ways);

 private:
  LabelSource source_;
  LabelSummary summary_;
  Sorter sorter_;
  std::uint64_t rows_ = 0;
  const BlockCursor* next_ = nullptr;  // The first row that is in no block yet.
};

}  // namespace shardline::source
