#include "shardline/source/labels/matching/row_codec.h"

#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include <cstring>

#include "shardline/base/error.h"

namespace shardline::source {
namespace {

enum RowField : std::uint8_t {
  kFileField = 1,
  kPathField,
  kLabelField,
  kSplitField,
  kGroupField,
  kNegativeField,
  kUncertainField,
  kSetAsideField,
  kColumnsField,
  kOffsetField,  // These three are of a stored image, and come in this order.
  kSizeField,
  kVersionField,
};

}  // namespace

void EncodeRow(std::size_t file, const Row& row, std::string& bytes) {
  bytes.clear();
  protozero::pbf_writer writer(bytes);
  writer.add_uint64(kFileField, file);
  writer.add_bytes(kPathField, row.path);
  for (const std::string& label : row.labels) writer.add_bytes(kLabelField, label);
  if (row.split) writer.add_enum(kSplitField, static_cast<int>(*row.split));
  if (!row.group.empty()) writer.add_bytes(kGroupField, row.group);
  if (row.negative) writer.add_bool(kNegativeField, true);
  if (row.uncertain) writer.add_bool(kUncertainField, true);
  if (row.set_aside) writer.add_bool(kSetAsideField, true);
  if (!row.columns.empty()) writer.add_bytes(kColumnsField, row.columns);
  if (row.stored) {
    writer.add_uint64(kOffsetField, row.stored->offset);
    writer.add_uint64(kSizeField, row.stored->size);
    writer.add_bytes(kVersionField, row.stored->version);
  }
  bytes.append(reinterpret_cast<const char*>(&row.line), sizeof(row.line));
}

std::string_view WithoutLine(std::string_view encoded_row) {
  return encoded_row.substr(0, encoded_row.size() - sizeof(Row::line));
}

Row DecodeRow(std::string_view bytes, std::size_t& file) {
  Row row;
  StoredImage stored;
  const std::string_view fields = WithoutLine(bytes);
  std::memcpy(&row.line, fields.data() + fields.size(), sizeof(row.line));
  for (protozero::pbf_reader reader(fields.data(), fields.size()); reader.next();) {
    // clang-format off
    switch (reader.tag()) {
      case kFileField:      file = reader.get_uint64(); break;
      case kPathField:      row.path = reader.get_bytes(); break;
      case kLabelField:     row.labels.push_back(reader.get_bytes()); break;
      case kSplitField:     row.split = dataset::kSplits.at(reader.get_enum()); break;
      case kGroupField:     row.group = reader.get_bytes(); break;
      case kNegativeField:  row.negative = reader.get_bool(); break;
      case kUncertainField: row.uncertain = reader.get_bool(); break;
      case kSetAsideField:  row.set_aside = reader.get_bool(); break;
      case kColumnsField:   row.columns = reader.get_bytes(); break;
      case kOffsetField:    stored.offset = reader.get_uint64(); break;
      case kSizeField:      stored.size = reader.get_uint64(); break;
      case kVersionField:   stored.version = reader.get_bytes(); row.stored = stored; break;
      default: throw Error(ErrorKind::kData, "a row was encoded by another build of Shardline");
    }
    // clang-format on
  }
  return row;
}

}  // namespace shardline::source
