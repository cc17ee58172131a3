#pragma once

// Values as a compact protocol buffer, for the same build to read. Not a stored format.
//
// A field is bytes, a whole number, or an optional or a vector of those. Its tag is its place in
// the tuple, and it takes no room at its default value.

#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>

#include "shardline/base/error.h"

namespace shardline::source {

template <typename T>
void WriteField(protozero::pbf_writer& writer, protozero::pbf_tag_type tag, const T& value) {
  if constexpr (std::is_convertible_v<T, std::string_view>) {
    writer.add_bytes(tag, value.data(), value.size());
  } else if constexpr (std::is_scalar_v<T>) {
    writer.add_uint64(tag, static_cast<std::uint64_t>(value));
  } else if constexpr (requires { value.has_value(); }) {
    WriteField(writer, tag, *value);
  } else {
    for (const auto& item : value) WriteField(writer, tag, item);
  }
}

template <typename T>
void ReadField(protozero::pbf_reader& reader, T& value) {
  if constexpr (std::is_convertible_v<T, std::string_view>) {
    const protozero::data_view bytes = reader.get_view();
    value = std::string_view(bytes.data(), bytes.size());
  } else if constexpr (std::is_scalar_v<T>) {
    value = static_cast<T>(reader.get_uint64());
  } else if constexpr (requires { value.has_value(); }) {
    ReadField(reader, value.emplace());
  } else {
    ReadField(reader, value.emplace_back());
  }
}

// Appends to `bytes`.
template <typename... Field>
void EncodeFields(const std::tuple<Field&...>& fields, std::string& bytes) {
  protozero::pbf_writer writer(bytes);
  protozero::pbf_tag_type tag = 0;
  const auto write = [&]<typename T>(const T& field) {
    ++tag;
    if (field != T()) WriteField(writer, tag, field);
  };
  std::apply([&](const auto&... each) { (write(each), ...); }, fields);
}

// The fields start at their defaults. `what` is for a message, as in "an entry".
template <typename... Field>
void DecodeFields(std::string_view bytes, const std::tuple<Field&...>& fields,
                  std::string_view what) {
  protozero::pbf_reader reader(bytes.data(), bytes.size());
  protozero::pbf_tag_type tag = 0;
  bool more = reader.next();
  const auto read = [&](auto& field) {
    for (++tag; more && reader.tag() == tag; more = reader.next()) ReadField(reader, field);
  };
  std::apply([&](auto&... each) { (read(each), ...); }, fields);
  if (more) throw Error(ErrorKind::kData, "{} was encoded by another build of Shardline", what);
}

}  // namespace shardline::source
