#include "shardline/record/bundle.h"

#include <algorithm>
#include <protozero/pbf_writer.hpp>

#include "shardline/base/error.h"
#include "shardline/record/numbers.h"

namespace shardline::record {
namespace {

// The lengths are stored as varints, but checked as 32-bit numbers.
std::uint32_t CrcOfStrings(std::string_view stored, std::int64_t count) {
  std::string checked;
  const char* next = stored.data();
  const char* end = next + stored.size();
  try {
    while (count-- > 0) AppendNumber<std::uint32_t>(checked, protozero::decode_varint(&next, end));
  } catch (const protozero::exception&) {
    throw Error(ErrorKind::kData, "a tensor of strings is cut short");
  }
  return MaskedCrc(checked.append(next, end));
}

// A BundleEntryProto, from TensorFlow's tensor_bundle.proto.
std::string EntryOf(const BundledTensor& tensor, std::string_view file) {
  constexpr int kFloat = 1;
  constexpr int kString = 7;
  if (tensor.offset > file.size() || tensor.bytes > file.size() - tensor.offset) {
    throw Error(ErrorKind::kData, "{} lies past the end of its file", tensor.key);
  }
  std::string entry;
  protozero::pbf_writer fields(entry);
  fields.add_enum(1, tensor.holds_strings ? kString : kFloat);
  std::string shape;
  for (const std::int64_t side : tensor.shape) {
    std::string dimension;
    protozero::pbf_writer(dimension).add_int64(1, side);
    protozero::pbf_writer(shape).add_message(2, dimension);
  }
  fields.add_message(2, shape);
  fields.add_uint64(4, tensor.offset);
  fields.add_uint64(5, tensor.bytes);
  const std::string_view stored = file.substr(tensor.offset, tensor.bytes);
  const std::int64_t count = tensor.shape.empty() ? 1 : tensor.shape[0];
  fields.add_fixed32(6, tensor.holds_strings ? CrcOfStrings(stored, count) : MaskedCrc(stored));
  return entry;
}

// The rest is LevelDB's table format, with no shared prefixes and no compression.

std::string TableRow(std::string_view key, std::string_view value) {
  std::string row(1, '\0');
  protozero::add_varint_to_buffer(&row, key.size());
  protozero::add_varint_to_buffer(&row, value.size());
  return row.append(key).append(value);
}

// Returns the block's handle.
std::string AppendBlock(std::string& table, std::string rows) {
  AppendNumber<std::uint32_t>(rows, 0);  // The one place to restart from.
  AppendNumber<std::uint32_t>(rows, 1);
  std::string handle;
  protozero::add_varint_to_buffer(&handle, table.size());
  protozero::add_varint_to_buffer(&handle, rows.size());
  rows += '\0';
  AppendNumber(table.append(rows), MaskedCrc(rows));
  return handle;
}

}  // namespace

std::string BundledStrings(const std::vector<std::string_view>& strings) {
  std::string stored;
  std::string lengths;
  for (const std::string_view each : strings) {
    protozero::add_varint_to_buffer(&stored, each.size());
    AppendNumber<std::uint32_t>(lengths, each.size());
  }
  AppendNumber(stored, MaskedCrc(lengths));
  for (const std::string_view each : strings) stored += each;
  return stored;
}

std::string BundleIndex(std::vector<BundledTensor> tensors, std::string_view file) {
  constexpr std::string_view kOneFileOfVersionOne = "\x08\x01\x1a\x02\x08\x01";
  constexpr std::size_t kHandlesBytes = 40;
  constexpr std::uint64_t kMagic = 0xdb4775248b80fb57;
  std::ranges::sort(tensors, {}, &BundledTensor::key);
  std::string rows = TableRow("", kOneFileOfVersionOne);
  for (const BundledTensor& tensor : tensors) rows += TableRow(tensor.key, EntryOf(tensor, file));
  std::string table;
  const std::string place = AppendBlock(table, std::move(rows));
  std::string footer = AppendBlock(table, "");
  footer += AppendBlock(table, TableRow(tensors.empty() ? "" : tensors.back().key, place));
  footer.resize(kHandlesBytes);
  AppendNumber(table.append(footer), kMagic);
  return table;
}

}  // namespace shardline::record
