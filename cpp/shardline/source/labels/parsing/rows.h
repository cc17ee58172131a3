#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "shardline/base/json/json_fwd.h"
#include "shardline/dataset/format/manifest.h"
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
  bool set_aside = false;  // It has a label that --unlabelled names.
  bool in_fours = false;   // Its labels are as many numbers as boxes have.

  bool operator==(const Row&) const = default;
};

// The splits that the cells of each column name, by its heading.
using SplitsByColumn = std::map<std::string, std::set<dataset::Split>>;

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

  // Of the columns that were not read, in the rows so far. Empty if a column gives the splits.
  const SplitsByColumn& unread_splits() const { return unread_splits_; }

  // For each of `Columns::subjects` that has several values: the rows so far that have the value of
  // another image.
  dataset::Tally RepeatedSubjects() const;

  // Of the one column of labels, if it has a heading.
  const std::string& label_heading() const { return label_heading_; }

  // Whether every cell after a row's path is a label, however many there are.
  virtual bool TakesAllCells() const { return false; }

  // Other ways to read the file, which may well make no sense.
  virtual Suggestions OtherReadings() const { return {}; }

  LineReader& lines() const { return *lines_; }

 protected:
  RowReader(std::unique_ptr<LineReader> lines, Options options);

  // Fills in a cleared row, whose labels may be in any order; false at the end.
  virtual bool Read(Row& row) = 0;

  // Take the text of a cell.
  void AddLabels(std::string_view cell, Row& row);
  void SetSplit(std::string_view cell, Row& row) const;
  // A value of any shape, from a JSON row or printed in a cell.
  void AddLabelsIn(const Json& value, Row& row);
  // Of a value that is no list or object.
  std::string TextOf(const Json& value) const;
  // A cell in the column for the class `name`. False if it holds no yes or no.
  bool AddFlag(std::string_view name, std::string_view cell, Row& row);

  // The columns that qualify a row's labels, or flag its split.
  void ReadQualifiers(const Columns& columns, const Cells& header,
                      const std::function<std::string(std::size_t)>& cell, Row& row) const;
  void NoteColumns(const Columns& columns, const Cells& header);
  void NoteSubject(const std::string& heading, std::string_view cell, const Row& row);
  void NoteSpareCell(const std::string& heading, std::string_view cell);

  const Options& options() const { return options_; }
  bool holds_corrections() const { return lines_->path() == options_.relabel; }

 private:
  // What the numbers among a row's labels are.
  enum class Numbers : std::uint8_t { kUnseen, kClasses, kCoordinates, kFlags };

  bool ReadFilled(Row& row);
  void ChooseNumbers(const Row& first);
  void ReadNumbers(Row& row) const;
  void AddName(std::string_view name, Row& row) const;
  void AddNames(std::string_view text, Row& row) const;
  void AddLabelsInObject(const Json& object, Row& row);

  const std::unique_ptr<LineReader> lines_;
  const Options options_;
  std::set<std::string> left_out_;
  SplitsByColumn unread_splits_;
  struct Subjects {
    std::unordered_map<std::uint64_t, std::uint64_t> first_paths;  // Hashes, by those of values.
    std::uint64_t repeats = 0;
  };
  std::map<std::string, Subjects> subjects_;  // By heading.
  std::string label_heading_;
  std::set<std::string> unlabelled_;  // The option's.
  std::deque<Row> ahead_;             // Read to choose `numbers_`, and not yet returned.
  Numbers numbers_ = Numbers::kUnseen;
  std::size_t flag_count_ = 0;
  bool saw_no_ = false;  // In the columns for classes.
  bool saw_minus_ = false;
};

// The two families of label file.
std::unique_ptr<RowReader> ReadTable(std::unique_ptr<LineReader> lines, const Options& options);
std::unique_ptr<RowReader> ReadJsonRows(std::unique_ptr<LineReader> lines, const Options& options);

}  // namespace shardline::source
