#include <algorithm>
#include <utility>

#include "shardline/base/json/json.h"
#include "shardline/base/text/text.h"
#include "shardline/source/labels/parsing/columns.h"
#include "shardline/source/labels/parsing/rows.h"
#include "shardline/source/labels/python_rows.h"

namespace shardline::source {
namespace {

// Removes the key that says where a row's image is, if it has that key.
std::optional<StoredImage> TakeStoredImage(Json& row) {
  const auto place = row.find("@stored");
  if (place == row.end()) return std::nullopt;
  StoredImage stored = ReadJson(place->dump(), "a row from Python", [](const Json& json) {
    return StoredImage{json.at(0), json.at(1), json.at(2)};
  });
  row.erase(place);
  return stored;
}

// JSON Lines, or an array of objects laid out in any way.
class JsonRows final : public RowReader {
 public:
  JsonRows(std::unique_ptr<LineReader> lines, const Options& options)
      : RowReader(std::move(lines), options) {}

  std::string Description() const override { return "a JSON object for each image"; }

 private:
  bool Read(Row& row) override {
    if (!ReadObjectText(row.line)) return false;
    Json object;
    try {
      object = ParseJson(text_, "the row");
    } catch (const Error& error) {
      throw lines().Problem(row.line, error.what());
    }
    if (object.empty()) return true;
    if (from_python_) row.stored = TakeStoredImage(object);
    const Columns& columns = ColumnsOf(object, row.line);
    // A key that the row lacks is added, as null.
    const auto value = [&](std::size_t column) -> const Json& { return object[keys_[column]]; };
    row.path = Text(value(columns.path), "path", row);
    for (const std::size_t column : columns.labels) {
      if (columns.labels.size() == 1) {
        ReadLabels(value(column), row);
      } else {
        AddFlag(keys_[column], Text(value(column), "", row), row);
      }
    }
    if (columns.split) {
      SetSplit(Text(value(*columns.split), "aiplatform.googleapis.com/ml_use", row), row);
    }
    if (columns.group) row.group = Text(value(*columns.group), "", row);
    ReadQualifiers(columns, keys_, [&](std::size_t i) { return Text(value(i), "", row); }, row);
    for (const std::size_t column : columns.spare) {
      const auto* text = value(column).get_ptr<const std::string*>();
      if (text != nullptr) NoteSpareCell(keys_[column], TrimBlank(*text));
    }
    for (const std::size_t column : columns.subjects) {
      if (value(column).is_primitive())
        NoteSubject(keys_[column], Text(value(column), "", row), row);
    }
    Json kept;
    for (const std::size_t column : columns.kept) kept[keys_[column]] = value(column);
    if (!kept.is_null()) row.columns = CompactJson(kept);
    return true;
  }

  // Gathers the next top-level object into `text_`.
  bool ReadObjectText(std::uint64_t& line) {
    std::size_t start = 0;
    while ((start = rest_.find_first_not_of("[], \t")) == std::string_view::npos) {
      const std::optional<std::string_view> next = lines().Next();
      if (!next) return false;
      rest_ = IsRemark(TrimBlank(*next)) ? "" : TrimBlank(*next);
    }
    rest_.remove_prefix(start);
    line = lines().line();
    if (!rest_.starts_with('{')) throw lines().Problem(line, "this is not a JSON object");
    text_.clear();
    for (int depth = 0; !TakeToClosingBrace(depth);) {
      const std::optional<std::string_view> next = lines().Next();
      if (!next) throw lines().Problem(line, "this JSON object is never closed");
      if (text_.size() > kLongestRow) throw lines().RowTooLong(line);
      text_ += '\n';
      rest_ = *next;
    }
    return true;
  }

  bool TakeToClosingBrace(int& depth) {
    bool in_string = false;
    std::size_t length = 0;
    while (length < rest_.size()) {
      const char c = rest_[length++];
      if (c == '"') in_string = !in_string;
      if (in_string && c == '\\' && length < rest_.size()) ++length;
      if (!in_string && c == '{') ++depth;
      if (!in_string && c == '}' && --depth == 0) break;
    }
    text_ += rest_.substr(0, length);
    rest_.remove_prefix(length);
    return depth == 0;
  }

  // The keys stand for a header, which seldom differs from one row to the next.
  const Columns& ColumnsOf(const Json& object, std::uint64_t line) {
    const auto& members = object.get_ref<const Json::object_t&>();
    const auto same_key = [](const auto& member, const auto& key) { return member.first == key; };
    if (std::ranges::equal(members, keys_, same_key)) return columns_;
    keys_.clear();
    Cells values;
    for (const auto& [key, value] : members) {
      keys_.push_back(key);
      values.push_back(value.is_primitive() ? Text(value, "", {}) : "");
    }
    // What a flag names has to be in the first row only.
    for (const std::string& key : named_keys_) {
      if (!object.contains(key)) keys_.push_back(key);
    }
    columns_ = FindColumns({line, keys_, {values}}, options(), lines(), true);
    NoteColumns(columns_, keys_);
    if (!std::exchange(started_, true)) RememberNamedKeys();
    return columns_;
  }

  void RememberNamedKeys() {
    if (columns_.group) named_keys_.push_back(keys_[*columns_.group]);
    if (columns_.split && !options().split_column.empty()) {
      named_keys_.push_back(keys_[*columns_.split]);
    }
    if (columns_.confidence) named_keys_.push_back(keys_[*columns_.confidence]);
    if (options().label_column.empty()) return;
    for (const std::size_t column : columns_.labels) named_keys_.push_back(keys_[column]);
  }

  void ReadLabels(const Json& value, Row& row) {
    if (value.is_string() && !holds_corrections()) return AddLabels(TextOf(value), row);
    AddLabelsIn(value, row);
  }

  // A plain value, or the one under `key` if it is wrapped in an object.
  std::string Text(const Json& value, const char* key, const Row& row) {
    if (value.is_primitive()) return TextOf(value);
    if (value.is_object()) return value.contains(key) ? Text(value[key], key, row) : "";
    throw lines().Problem(row.line, "there is a list where one value belongs");
  }

  const bool from_python_ = HoldsPythonRows(lines().path());
  std::string_view rest_;  // Of the current line.
  std::string text_;
  bool started_ = false;
  Cells keys_;
  Cells named_keys_;
  Columns columns_;
};

}  // namespace

std::unique_ptr<RowReader> ReadJsonRows(std::unique_ptr<LineReader> lines, const Options& options) {
  return std::make_unique<JsonRows>(std::move(lines), options);
}

}  // namespace shardline::source
