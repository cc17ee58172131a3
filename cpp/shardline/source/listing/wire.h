#pragma once

// Values as JSON, on their way to another worker of the same build. Not a stored format.
// A struct lists what travels in `Fields()`. Every string is bytes, and is escaped here.

#include <array>
#include <ranges>
#include <string>
#include <tuple>
#include <type_traits>

#include "shardline/base/json/json.h"
#include "shardline/source/listing/entry_codec.h"
#include "shardline/source/options.h"
#include "shardline/storage/storage.h"

namespace shardline::source {

template <typename T>
auto FieldsOf(T& value) -> decltype(value.Fields()) {
  return value.Fields();
}
inline auto FieldsOf(storage::ObjectInfo& object) {
  return std::tie(object.path, object.size, object.version);
}
template <typename T, std::size_t N>
auto FieldsOf(std::array<T, N>& values) {
  return std::apply([](auto&... each) { return std::tie(each...); }, values);
}
template <typename A, typename B>
auto FieldsOf(std::pair<A, B>& pair) {
  return std::tie(pair.first, pair.second);
}

template <typename T>
Json ToWire(const T& value) {
  if constexpr (std::is_same_v<T, std::string>) {
    return EscapeBytes(value);
  } else if constexpr (std::is_same_v<T, Entry>) {
    return ToWire(EncodeEntry(value));
  } else if constexpr (std::is_same_v<T, Options>) {
    return GivenOptions(value);
  } else if constexpr (std::is_scalar_v<T> || std::is_same_v<T, Json>) {
    return value;
  } else if constexpr (requires { value.has_value(); }) {
    return value ? ToWire(*value) : Json();
  } else if constexpr (std::ranges::range<T>) {
    Json list = Json::array();
    for (const auto& item : value) list.push_back(ToWire(item));
    return list;
  } else {
    return std::apply([](auto&... field) { return Json::array({ToWire(field)...}); },
                      FieldsOf(const_cast<T&>(value)));  // They are only read.
  }
}

template <typename T>
T FromWire(const Json& json) {
  T value{};
  if constexpr (std::is_same_v<T, std::string>) {
    value = NameFromJson(json);
  } else if constexpr (std::is_same_v<T, Entry>) {
    value = DecodeEntry(NameFromJson(json));
  } else if constexpr (std::is_same_v<T, Options>) {
    value = OptionsFromJson(json);
  } else if constexpr (std::is_scalar_v<T> || std::is_same_v<T, Json>) {
    value = json.get<T>();
  } else if constexpr (requires { value.has_value(); }) {
    if (!json.is_null()) value = FromWire<typename T::value_type>(json);
  } else if constexpr (requires { typename T::mapped_type; }) {
    for (const Json& item : json)
      value.insert(FromWire<std::pair<typename T::key_type, typename T::mapped_type>>(item));
  } else if constexpr (requires { value.clear(); }) {
    for (const Json& item : json) value.insert(value.end(), FromWire<typename T::value_type>(item));
  } else {
    std::size_t next = 0;
    const auto read = [&]<typename... Field>(Field&... field) {
      ((field = FromWire<Field>(json.at(next++))), ...);
    };
    std::apply(read, FieldsOf(value));
  }
  return value;
}

}  // namespace shardline::source
