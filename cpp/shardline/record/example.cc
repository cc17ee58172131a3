#include "shardline/record/example.h"

#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include "shardline/base/error.h"

namespace shardline::record {
namespace {

using protozero::pbf_reader;
using protozero::pbf_wire_type;
using protozero::pbf_writer;

// Field numbers, from TensorFlow's example.proto and feature.proto.
constexpr std::uint32_t kOnlyField = 1;  // Of Example, Features and each list.
constexpr std::uint32_t kMapKey = 1;
constexpr std::uint32_t kMapValue = 2;
constexpr std::uint32_t kBytesList = 1;
constexpr std::uint32_t kFloatList = 2;
constexpr std::uint32_t kInt64List = 3;

// Of a length-delimited field with this much content. Every tag here takes one byte.
std::size_t FieldBytes(std::size_t content) {
  return 1 + protozero::length_of_varint(content) + content;
}

void BeginField(std::string& out, std::uint32_t field, std::size_t content) {
  out +=
      static_cast<char>(field << 3 | static_cast<std::uint32_t>(pbf_wire_type::length_delimited));
  protozero::add_varint_to_buffer(&out, content);
}

std::string_view ViewOf(protozero::data_view view) { return {view.data(), view.size()}; }

// Calls `visit(field number, bytes)` for each length-delimited field.
template <typename Visit>
void ForEachDelimited(std::string_view message, Visit visit) {
  for (pbf_reader reader(message.data(), message.size()); reader.next();) {
    if (reader.wire_type() == pbf_wire_type::length_delimited) {
      const std::uint32_t field = reader.tag();
      visit(field, ViewOf(reader.get_view()));
    } else {
      reader.skip();
    }
  }
}

template <typename Visit>
void ForEachOf(std::uint32_t wanted, std::string_view message, Visit visit) {
  ForEachDelimited(message, [&](std::uint32_t field, std::string_view bytes) {
    if (field == wanted) visit(bytes);
  });
}

// Writers may pack the numbers or not.
void ReadInts(std::string_view list, std::vector<std::int64_t>& ints) {
  for (pbf_reader reader(list.data(), list.size()); reader.next(kOnlyField);) {
    if (reader.wire_type() == pbf_wire_type::varint) {
      ints.push_back(reader.get_int64());
    } else if (reader.wire_type() == pbf_wire_type::length_delimited) {
      for (const std::int64_t value : reader.get_packed_int64()) ints.push_back(value);
    } else {
      reader.skip();
    }
  }
}

void ReadFloats(std::string_view list, std::vector<float>& floats) {
  for (pbf_reader reader(list.data(), list.size()); reader.next(kOnlyField);) {
    if (reader.wire_type() == pbf_wire_type::fixed32) {
      floats.push_back(reader.get_float());
    } else if (reader.wire_type() == pbf_wire_type::length_delimited) {
      for (const float value : reader.get_packed_float()) floats.push_back(value);
    } else {
      reader.skip();
    }
  }
}

void ReadList(std::uint32_t kind, std::string_view list, Feature& feature) {
  if (kind == kBytesList) {
    feature.type = FeatureType::kBytes;
    ForEachOf(kOnlyField, list, [&](std::string_view bytes) { feature.bytes.push_back(bytes); });
  } else if (kind == kFloatList) {
    feature.type = FeatureType::kFloat;
    ReadFloats(list, feature.floats);
  } else if (kind == kInt64List) {
    feature.type = FeatureType::kInt64;
    ReadInts(list, feature.ints);
  }
}

void ReadFeature(std::string_view entry, Feature& feature) {
  feature.key = {};
  feature.bytes.clear();
  feature.ints.clear();
  feature.floats.clear();
  feature.type = FeatureType::kNone;
  ForEachOf(kMapKey, entry, [&](std::string_view key) { feature.key = key; });
  ForEachOf(kMapValue, entry, [&](std::string_view value) {
    ForEachDelimited(
        value, [&](std::uint32_t kind, std::string_view list) { ReadList(kind, list, feature); });
  });
}

}  // namespace

void ExampleWriter::AddBytes(std::string_view key, std::span<const std::string_view> values) {
  std::size_t list_bytes = 0;
  for (const std::string_view value : values) list_bytes += FieldBytes(value.size());
  BeginFeature(key, kBytesList, list_bytes);
  for (const std::string_view value : values) {
    BeginField(features_, kOnlyField, value.size());
    features_ += value;
  }
}

void ExampleWriter::AddInts(std::string_view key, std::span<const std::int64_t> values) {
  std::string list;
  pbf_writer(list).add_packed_int64(kOnlyField, values.begin(), values.end());
  BeginFeature(key, kInt64List, list.size());
  features_ += list;
}

// With every length stated first, an image is copied once. Nested writers would move it for each.
void ExampleWriter::BeginFeature(std::string_view key, std::uint32_t kind, std::size_t list_bytes) {
  const std::size_t entry_bytes = FieldBytes(key.size()) + FieldBytes(FieldBytes(list_bytes));
  features_.reserve(FieldBytes(features_.size() + FieldBytes(entry_bytes)));
  BeginField(features_, kOnlyField, entry_bytes);
  BeginField(features_, kMapKey, key.size());
  features_ += key;
  BeginField(features_, kMapValue, FieldBytes(list_bytes));
  BeginField(features_, kind, list_bytes);
}

std::string ExampleWriter::Finish() && {
  std::string head;
  BeginField(head, kOnlyField, features_.size());
  return std::move(features_.insert(0, head));
}

void ForEachFeature(std::string_view example, const std::function<void(const Feature&)>& visit) {
  Feature feature;
  try {
    ForEachOf(kOnlyField, example, [&](std::string_view features) {
      ForEachOf(kOnlyField, features, [&](std::string_view entry) {
        ReadFeature(entry, feature);
        visit(feature);
      });
    });
  } catch (const protozero::exception& error) {
    throw Error(ErrorKind::kData, "the record is not a tf.train.Example: {}", error.what());
  }
}

}  // namespace shardline::record
