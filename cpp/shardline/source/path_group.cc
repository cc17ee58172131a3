#include "shardline/source/path_group.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>

#include "shardline/base/error.h"
#include "shardline/base/text.h"

namespace shardline::source {
namespace {

std::string RegexErrorText(int code) {
  std::array<PCRE2_UCHAR, 256> text = {};
  pcre2_get_error_message(code, text.data(), text.size());
  return reinterpret_cast<const char*>(text.data());
}

}  // namespace

struct PathGroup::Compiled {
  std::unique_ptr<pcre2_code, decltype(&pcre2_code_free)> code{nullptr, pcre2_code_free};
  std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match{nullptr,
                                                                            pcre2_match_data_free};
};

PathGroup::PathGroup(const std::string& pattern) : compiled_(std::make_unique<Compiled>()) {
  const std::string composed = ComposeAccents(pattern);
  int code = 0;
  PCRE2_SIZE offset = 0;
  compiled_->code.reset(
      pcre2_compile(reinterpret_cast<PCRE2_SPTR>(composed.data()), composed.size(),
                    PCRE2_UTF | PCRE2_UCP | PCRE2_MATCH_INVALID_UTF, &code, &offset, nullptr));
  if (!compiled_->code) {
    throw Error(ErrorKind::kUsage,
                "--group-by-path '{}' is not a regular expression: {} at byte {}",
                Printable(pattern), RegexErrorText(code), offset);
  }
  compiled_->match.reset(pcre2_match_data_create_from_pattern(compiled_->code.get(), nullptr));
}

PathGroup::~PathGroup() = default;

std::string PathGroup::Of(const std::string& name) {
  const std::string text = ComposeAccents(name);
  const int spans = pcre2_match(compiled_->code.get(), reinterpret_cast<PCRE2_SPTR>(text.data()),
                                text.size(), 0, 0, compiled_->match.get(), nullptr);
  const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(compiled_->match.get());
  std::string group;
  for (int i = spans > 1 ? 1 : 0; i < spans; ++i) {
    const PCRE2_SIZE start = bounds[2 * i];
    const PCRE2_SIZE end = bounds[(2 * i) + 1];
    if (start >= end) continue;
    if (!group.empty()) group += '/';
    group.append(text, start, end - start);
  }
  return group;
}

}  // namespace shardline::source
