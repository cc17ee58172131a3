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

constexpr std::size_t kTagAndLengthBytes = 6;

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

std::size_t CountFloats(std::string_view list) {
  std::size_t count = 0;
  for (pbf_reader reader(list.data(), list.size()); reader.next(kOnlyField);) {
    if (reader.wire_type() == pbf_wire_type::length_delimited) {
      count += reader.get_view().size() / sizeof(float);
    } else {
      reader.skip();
      ++count;
    }
  }
  return count;
}

void ReadList(std::uint32_t kind, std::string_view list, Feature& feature) {
  if (kind == kBytesList) {
    feature.type = FeatureType::kBytes;
    ForEachOf(kOnlyField, list, [&](std::string_view bytes) { feature.bytes.push_back(bytes); });
  } else if (kind == kFloatList) {
    feature.type = FeatureType::kFloat;
    feature.floats += CountFloats(list);
  } else if (kind == kInt64List) {
    feature.type = FeatureType::kInt64;
    ReadInts(list, feature.ints);
  }
}

void ReadFeature(std::string_view entry, Feature& feature) {
  feature.key = {};
  feature.bytes.clear();
  feature.ints.clear();
  feature.floats = 0;
  feature.type = FeatureType::kNone;
  ForEachOf(kMapKey, entry, [&](std::string_view key) { feature.key = key; });
  ForEachOf(kMapValue, entry, [&](std::string_view value) {
    ForEachDelimited(
        value, [&](std::uint32_t kind, std::string_view list) { ReadList(kind, list, feature); });
  });
}

}  // namespace

void ExampleWriter::AddBytes(std::string_view key, std::span<const std::string_view> values) {
  std::string list;
  pbf_writer writer(list);
  for (const std::string_view value : values) {
    writer.add_bytes(kOnlyField, value.data(), value.size());
  }
  AddFeature(key, kBytesList, list);
}

void ExampleWriter::AddInts(std::string_view key, std::span<const std::int64_t> values) {
  std::string list;
  pbf_writer(list).add_packed_int64(kOnlyField, values.begin(), values.end());
  AddFeature(key, kInt64List, list);
}

void ExampleWriter::AddFeature(std::string_view key, std::uint32_t kind, std::string_view list) {
  pbf_writer features(features_);
  features.reserve(key.size() + list.size() + (4 * kTagAndLengthBytes));
  pbf_writer entry(features, kOnlyField);
  entry.add_bytes(kMapKey, key.data(), key.size());
  pbf_writer(entry, kMapValue).add_bytes(kind, list.data(), list.size());
}

std::string ExampleWriter::Finish() && {
  std::string example;
  pbf_writer(example).add_message(kOnlyField, features_);
  return example;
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
