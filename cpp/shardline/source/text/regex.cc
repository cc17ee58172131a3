#include "shardline/source/text/regex.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>

#include "shardline/base/error.h"
#include "shardline/base/text/text.h"

namespace shardline::source {

Regex::Regex(const std::string& pattern, Text text, std::string_view flag) {
  int code = 0;
  PCRE2_SIZE offset = 0;
  const std::uint32_t mode =
      text == Text::kUnicode ? PCRE2_UTF | PCRE2_UCP | PCRE2_MATCH_INVALID_UTF : 0;
  code_.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(pattern.data()), pattern.size(), mode,
                            &code, &offset, nullptr),
              pcre2_code_free);
  if (code_) return;
  std::array<PCRE2_UCHAR, 256> cause = {};
  pcre2_get_error_message(code, cause.data(), cause.size());
  throw Error(ErrorKind::kUsage, "{} '{}' is not a regular expression: {} at byte {}", flag,
              Printable(pattern), reinterpret_cast<const char*>(cause.data()), offset);
}

std::vector<std::string_view> Regex::Search(std::string_view text) const {
  const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(
      pcre2_match_data_create_from_pattern(code_.get(), nullptr), pcre2_match_data_free);
  const int count = pcre2_match(code_.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(),
                                0, 0, match.get(), nullptr);
  const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(match.get());
  std::vector<std::string_view> spans;
  for (int i = 0; i < count; ++i, bounds += 2) {
    spans.push_back(bounds[0] < bounds[1] ? text.substr(bounds[0], bounds[1] - bounds[0]) : "");
  }
  return spans;
}

}  // namespace shardline::source
