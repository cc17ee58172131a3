#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

struct pcre2_real_code_8;

namespace shardline::source {

// A Perl-style regular expression. Thread-safe.
class Regex {
 public:
  enum class Text : std::uint8_t { kBytes, kUnicode };

  // Throws kUsage, naming `flag`, if the pattern is malformed.
  explicit Regex(const std::string& pattern, Text text = Text::kBytes, std::string_view flag = "");

  // The first match and then its captures, or nothing.
  std::vector<std::string_view> Search(std::string_view text) const;

 private:
  std::shared_ptr<pcre2_real_code_8> code_;
};

}  // namespace shardline::source
