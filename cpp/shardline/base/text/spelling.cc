#include "shardline/base/text/spelling.h"

#include <fmt/core.h>
#include <utf8proc.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <numeric>
#include <utility>

#include "shardline/base/text/text.h"

namespace shardline {
namespace {

std::size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 1; i < row.size(); ++i) {
      const std::size_t replaced = diagonal + (letter == b[i - 1] ? 0 : 1);
      diagonal = row[i];
      row[i] = std::min({replaced, row[i] + 1, row[i - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

const std::string& NearestName(const std::vector<std::string>& names, std::string_view typed) {
  // A name that holds what was typed wins, so that "tpu" does not lead to "cpu".
  return *std::ranges::min_element(names, {}, [&](const std::string& name) {
    return std::pair(name.find(typed) == std::string::npos, EditDistance(name, typed));
  });
}

std::string DidYouMean(const std::vector<std::string>& names, std::string_view typed) {
  if (names.empty() || typed.empty()) return "";
  const std::string lower = AsciiLower(typed);
  const std::string& name = NearestName(names, lower);
  const bool is_near = name.find(lower) != std::string::npos || lower.starts_with(name) ||
                       EditDistance(name, lower) <= std::max<std::size_t>(2, name.size() / 3);
  return is_near ? fmt::format(". Did you mean {}?", name) : "";
}

std::string FoldedName(std::string_view name) {
  constexpr auto kFolding = static_cast<utf8proc_option_t>(
      UTF8PROC_STABLE | UTF8PROC_COMPOSE | UTF8PROC_COMPAT | UTF8PROC_CASEFOLD | UTF8PROC_IGNORE);
  utf8proc_uint8_t* mapped = nullptr;
  const auto length = utf8proc_map(reinterpret_cast<const utf8proc_uint8_t*>(name.data()),
                                   std::ssize(name), &mapped, kFolding);
  if (length < 0) return std::string(name);  // It is not UTF-8.
  const std::unique_ptr<utf8proc_uint8_t, void (*)(void*)> owner(mapped, std::free);
  std::string folded(mapped, mapped + length);
  folded.erase(folded.find_last_not_of(". \t") + 1);
  return std::string(folded.empty() ? name : TrimSpace(folded));
}

}  // namespace shardline
