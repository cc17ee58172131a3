#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "shardline/dataset/format/split.h"
#include "shardline/source/labels/parsing/columns.h"
#include "shardline/source/labels/python_rows.h"
#include "shardline/source/options.h"
#include "shardline/source/text/lines.h"
#include "shardline/storage/storage.h"

namespace shardline::source {

// What a label file says about one image.
struct Row {
  std::uint64_t line = 0;
  std::string path = {};                 // As written; never empty.
  std::vector<std::string> labels = {};  // Composed, sorted and distinct. None if unlabelled.
  bool label_list = false;               // Written as a list, however short.
  std::optional<dataset::Split> split = {};
  std::string group = {};
  bool negative = false;     // It says that classes are absent, as against saying nothing.
  bool uncertain = false;    // --uncertain reject applies to it.
  std::string columns = {};  // See Entry.
  std::optional<StoredImage> stored = {};

  bool operator==(const Row&) const = default;
};

// Streams a label file. Its form is told from its first lines, so every reader sees the same rows.
// Failures are kData and name the line, or kUsage if a flag does not suit the file.
class RowReader {
 public:
  static std::unique_ptr<RowReader> Open(storage::Storage& storage, const storage::ObjectInfo& file,
                                         const Options& options);
  // A --relabel file. As JSON it spells names exactly, as EscapeBytes does, so it can name any.
  static std::unique_ptr<RowReader> OpenCorrections(storage::Storage& storage,
                                                    const storage::ObjectInfo& file,
                                                    const std::string& encoding);
  virtual ~RowReader() = default;

  // Overwrites `row`; false at the end.
  bool Next(Row& row);

  // How the file is read, such as "images in column 'path', labels in 'class'".
  virtual std::string Description() const = 0;

  // The named columns that were neither read nor kept, in the rows so far.
  const std::set<std::string>& left_out() const { return left_out_; }

  // Other ways to read the file, which may well make no sense.
  virtual Suggestions OtherReadings() const { return {}; }

  LineReader& lines() const { return *lines_; }

 protected:
  RowReader(std::unique_ptr<LineReader> lines, Options options);

  // Fills in a cleared row, whose labels may be in any order; false at the end.
  virtual bool Read(Row& row) = 0;

  // Take the text of a cell.
  void AddLabels(std::string_view cell, Row& row) const;
  void SetSplit(std::string_view cell, Row& row) const;
  // A cell in the column for the class `name`. False if it holds no yes or no.
  bool AddFlag(std::string_view name, std::string_view cell, Row& row);

  // The columns that qualify a row's labels, or flag its split.
  void ReadQualifiers(const Columns& columns, const Cells& header,
                      const std::function<std::string(std::size_t)>& cell, Row& row) const;
  void NoteLeftOut(const Columns& columns, const Cells& header);

  const Options& options() const { return options_; }
  bool holds_corrections() const { return lines_->path() == options_.relabel; }

 private:
  const std::unique_ptr<LineReader> lines_;
  const Options options_;
  std::set<std::string> left_out_;
  bool saw_no_ = false;  // In the columns for classes.
  bool saw_minus_ = false;
};

// The two families of label file.
std::unique_ptr<RowReader> ReadTable(std::unique_ptr<LineReader> lines, const Options& options);
std::unique_ptr<RowReader> ReadJsonRows(std::unique_ptr<LineReader> lines, const Options& options);

}  // namespace shardline::source
