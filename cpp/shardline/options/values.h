#pragma once

// The kinds of value that options take. Each is parsed from text, whichever front it came from.

#include <cstdint>
#include <functional>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "shardline/storage/storage.h"

namespace shardline::options {

// Its message says what was expected: "a whole number from 1 to 100".
class BadValue : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

template <typename T>
struct ValueType {
  std::string placeholder;  // In the help: N, FILE.
  std::string python_type;
  std::function<T(const std::string&)> parse;  // Throws BadValue.
};

ValueType<bool> Switch();
ValueType<std::string> Text(std::string placeholder, std::string python_type = "str");
ValueType<std::string> Choice(const std::vector<std::string>& choices);
ValueType<std::uint64_t> WholeNumber(std::uint64_t low, std::uint64_t high);
ValueType<double> Number(double low, double high);

// Made canonical. Empty text stays empty, for "not given".
ValueType<std::string> Path(std::string placeholder);
// Kept as it was typed, for messages and results that repeat it.
ValueType<std::string> TypedPath(std::string placeholder);

// In seconds, from 90s, 15m, 1.5 hours or 2d. A bare number counts in `bare_unit` seconds, or
// is refused if that is 0.
ValueType<double> Duration(double bare_unit, double low, double high);

// 0.05 or 5%.
std::optional<double> ParseShare(std::string_view text);

struct Unit {
  std::string_view suffix;
  double worth;
};

// A number as people type it: 1,200,000 or 1.2M. Without a unit it is worth `bare_unit`.
std::optional<double> ParseAmount(std::string_view text, const std::vector<Unit>& units,
                                  double bare_unit = 1);

// A file of settings that an option names, or nothing if it is missing. One over `limit` bytes is
// most likely the wrong file, and is refused with kUsage before it is read.
std::optional<std::string> ReadSmallFile(storage::Storage& storage, const std::string& path,
                                         std::uint64_t limit = 1'000'000);

}  // namespace shardline::options
