#include "shardline/source/labels/matching/row_codec.h"

#include <cstring>

#include "shardline/source/listing/fields.h"

namespace shardline::source {
namespace {

auto RowFields(std::size_t& file, auto& row, bool& is_stored, StoredImage& stored) {
  return std::tie(file, row.path, row.labels, row.split, row.group, row.negative, row.uncertain,
                  row.set_aside, row.columns, is_stored, stored.offset, stored.size,
                  stored.version);
}

}  // namespace

void EncodeRow(std::size_t file, const Row& row, std::string& bytes) {
  bool is_stored = row.stored.has_value();
  StoredImage stored = row.stored.value_or(StoredImage());
  bytes.clear();
  EncodeFields(RowFields(file, row, is_stored, stored), bytes);
  bytes.append(reinterpret_cast<const char*>(&row.line), sizeof(row.line));
}

std::string_view WithoutLine(std::string_view encoded_row) {
  return encoded_row.substr(0, encoded_row.size() - sizeof(Row::line));
}

Row DecodeRow(std::string_view bytes, std::size_t& file) {
  Row row;
  bool is_stored = false;
  StoredImage stored;
  file = 0;
  const std::string_view fields = WithoutLine(bytes);
  std::memcpy(&row.line, fields.data() + fields.size(), sizeof(row.line));
  DecodeFields(fields, RowFields(file, row, is_stored, stored), "a row");
  if (is_stored) row.stored = std::move(stored);
  return row;
}

}  // namespace shardline::source
