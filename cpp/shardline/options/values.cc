#include "shardline/options/values.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <utility>

#include "shardline/base/error.h"
#include "shardline/base/text/spelling.h"
#include "shardline/base/text/text.h"
#include "shardline/storage/objects.h"
#include "shardline/storage/paths/path.h"

namespace shardline::options {
namespace {

std::string_view WithoutPlus(std::string_view text) {
  text = TrimSpace(text);
  return text.substr(text.starts_with('+') ? 1 : 0);
}

// 42 or 0x2a, and 42.0 as TOML and Python may write it.
std::optional<std::uint64_t> ParseWhole(std::string_view text) {
  if (text.ends_with(".0")) text.remove_suffix(2);
  if (!text.starts_with("0x")) return ParseUnsigned(text);
  std::uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin() + 2, text.end(), number, 16);
  return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

// Drops the commas of 1,200,000, but leaves those of 1,5 and 0,001 to be refused.
std::string WithoutGrouping(std::string text) {
  if (text.starts_with('0')) return text;
  for (std::size_t i = 1; i + 3 < text.size(); ++i) {
    const std::size_t end = std::min(text.find_first_not_of("0123456789", i + 1), text.size());
    if ((text[i] == ',' || text[i] == '_') && end == i + 4) text.erase(i, 1);
  }
  return text;
}

}  // namespace

ValueType<bool> Switch() {
  return {"", "bool", [](const std::string& text) {
            const std::string word = AsciiLower(text);
            if (word == "true" || word == "yes" || word == "on" || word == "1") return true;
            if (word == "false" || word == "no" || word == "off" || word == "0") return false;
            throw BadValue("true or false");
          }};
}

ValueType<std::string> Text(std::string placeholder, std::string python_type) {
  return {std::move(placeholder), std::move(python_type), std::identity()};
}

ValueType<std::string> Choice(const std::vector<std::string>& choices) {
  return {fmt::format("{}", fmt::join(choices, "|")),
          fmt::format("Literal[\"{}\"]", fmt::join(choices, "\", \"")),
          [choices](const std::string& text) {
            if (std::ranges::count(choices, text) > 0) return text;
            throw BadValue(
                fmt::format("one of {}{}", fmt::join(choices, ", "), DidYouMean(choices, text)));
          }};
}

ValueType<std::uint64_t> WholeNumber(std::uint64_t low, std::uint64_t high) {
  return {"N", "int", [=](const std::string& text) {
            const std::optional<std::uint64_t> number = ParseWhole(WithoutPlus(text));
            if (number && *number >= low && *number <= high) return *number;
            throw BadValue(fmt::format("a whole number from {} to {}", low, high));
          }};
}

ValueType<double> Number(double low, double high) {
  return {"X", "float", [=](const std::string& text) {
            const std::optional<double> number = ParseDouble(WithoutPlus(text));
            if (number && *number >= low && *number <= high) return *number;
            throw BadValue(fmt::format("a number from {} to {}", low, high));
          }};
}

ValueType<std::string> Path(std::string placeholder) {
  return {std::move(placeholder), "Path",
          [](const std::string& text) { return text.empty() ? text : storage::Canonical(text); }};
}

ValueType<std::string> TypedPath(std::string placeholder) {
  return Text(std::move(placeholder), "Path");
}

ValueType<double> Duration(double bare_unit, double low, double high) {
  return {"TIME", bare_unit > 0 ? "float | str" : "str", [=](const std::string& text) {
            const std::vector<Unit> units = {
                {"s", 1},        {"sec", 1},     {"second", 1},   {"seconds", 1},  {"m", 60},
                {"min", 60},     {"minute", 60}, {"minutes", 60}, {"h", 3600},     {"hour", 3600},
                {"hours", 3600}, {"d", 86'400},  {"day", 86'400}, {"days", 86'400}};
            const std::optional<double> seconds = ParseAmount(text, units, bare_unit);
            if (!seconds) throw BadValue("a time such as 90s, 15m, 12h or 2d");
            if (*seconds >= low && *seconds <= high) return *seconds;
            throw BadValue(fmt::format("a time from {:g}s to {:.0f}d", low, high / 86'400));
          }};
}

std::optional<double> ParseShare(std::string_view text) {
  const std::optional<double> share = ParseAmount(text, {{"%", 1}});
  const double whole = TrimSpace(text).ends_with('%') ? 100 : 1;
  if (!share || *share < 0 || *share > whole) return std::nullopt;
  return *share / whole;
}

std::optional<double> ParseAmount(std::string_view text, const std::vector<Unit>& units,
                                  double bare_unit) {
  const std::string plain = WithoutGrouping(AsciiLower(WithoutPlus(text)));
  const std::size_t end = plain.find_last_of("0123456789.") + 1;
  const std::string_view suffix = TrimSpace(std::string_view(plain).substr(end));
  const auto unit = std::ranges::find(units, suffix, &Unit::suffix);
  const double worth = suffix.empty() ? bare_unit : (unit == units.end() ? 0 : unit->worth);
  const std::optional<double> number = ParseDouble(plain.substr(0, end));
  if (!number || worth == 0 || !std::isfinite(*number)) return std::nullopt;
  return *number * worth;
}

std::optional<std::string> ReadSmallFile(storage::Storage& storage, const std::string& path,
                                         std::uint64_t limit) {
  if (const auto file = storage.Stat(path); file && file->size > limit) {
    throw Error(ErrorKind::kUsage, "{} has {}, and the limit is {}. Is it the right file?",
                Printable(path), FormatBytes(file->size), FormatBytes(limit));
  }
  return storage::ReadIfPresent(storage, path);
}

}  // namespace shardline::options
