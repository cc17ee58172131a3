#include "shardline/source/text/pattern.h"

#include <algorithm>

#include "shardline/base/error.h"
#include "shardline/base/text/spelling.h"
#include "shardline/base/text/text.h"
#include "shardline/source/text/names.h"
#include "shardline/storage/paths/path.h"

namespace shardline::source {
namespace {

constexpr std::string_view kSplitWords =
    "(train(?:ing)?|val(?:id(?:ation)?)?|dev|test(?:ing)?|eval(?:uation)?|holdout)";

// As people type it: from Windows, with ./ in front, or stopping at the last folder.
std::string Completed(std::string_view typed) {
  std::string text = ComposeAccents(TrimSpace(typed));
  std::ranges::replace(text, '\\', '/');
  while (text.starts_with("./") || text.starts_with('/')) text.erase(0, text.find('/') + 1);
  const std::string last = AsciiLower(storage::NameOf(text));
  if (last == "{class}" || last == "{split}" || last == "{group}") text += '/';
  if (text.ends_with('/')) text += "**";
  return text;
}

PathField FieldCalled(std::string_view typed, const std::string& name) {
  if (name == "class") return PathField::kClass;
  if (name == "split") return PathField::kSplit;
  if (name == "group") return PathField::kGroup;
  throw Error(
      ErrorKind::kUsage,
      "the pattern '{}' has {{{}}}, but the fields are {{class}}, {{split}} and {{group}}{}",
      Printable(typed), Printable(name), DidYouMean({"class", "split", "group"}, name));
}

std::string Translate(std::string_view typed, std::vector<PathField>& fields, std::string& fixed) {
  constexpr std::string_view kFixed = "{class=";
  // Each wildcard multiplies the ways in which a path can fail to match.
  constexpr std::size_t kMostWildcards = 12;
  const std::string text = Completed(typed);
  std::string regex = "(?is)^";
  std::size_t wildcards = 0;
  for (std::string_view rest = text; !rest.empty();) {
    std::size_t length = 1;
    wildcards += rest[0] == '*' || rest[0] == '{' ? 1 : 0;
    if (rest.starts_with("**")) {
      length = rest.starts_with("**/") ? 3 : 2;
      regex += length == 3 ? "(?:.*/)?" : ".*";
    } else if (rest[0] == '*') {
      regex += "[^/]*";
    } else if (rest.starts_with(kFixed) && rest.find('}') != std::string_view::npos) {
      length = rest.find('}') + 1;
      fixed = TrimSpace(rest.substr(kFixed.size(), length - 1 - kFixed.size()));
    } else if (rest[0] == '{' && rest.find('}') != std::string_view::npos) {
      length = rest.find('}') + 1;
      fields.push_back(FieldCalled(typed, AsciiLower(TrimSpace(rest.substr(1, length - 2)))));
      // After a star, the word must be a word: "latest" names no split.
      if (fields.back() == PathField::kSplit && regex.ends_with('*')) regex += "(?<![a-z])";
      regex += fields.back() == PathField::kSplit ? kSplitWords : "([^/]+)";
    } else if (rest[0] == '{' || rest[0] == '}') {
      throw Error(ErrorKind::kUsage,
                  "the pattern '{}' has a brace without its pair; write * for it",
                  Printable(typed));
    } else {
      regex += fmt::format("\\x{:02x}", static_cast<unsigned char>(rest[0]));
    }
    rest.remove_prefix(length);
  }
  if (wildcards > kMostWildcards || text.size() > 1024) {
    throw Error(ErrorKind::kUsage,
                "the pattern '{}' is past the limit of {} fields and stars, or "
                "1,024 bytes; write ** for several folders",
                Printable(typed), kMostWildcards);
  }
  return regex + "\\z";
}

}  // namespace

Pattern::Pattern(std::string_view text)
    : regex_(Translate(text, fields_, fixed_class_), Regex::Text::kBytes, "the pattern"),
      has_backslashes_(text.find('\\') != std::string_view::npos) {}

bool Pattern::has_class() const {
  return !fixed_class_.empty() || std::ranges::count(fields_, PathField::kClass) > 0;
}

std::optional<Placement> Pattern::Match(std::string_view path) const {
  // Name by name, so that one which is not UTF-8 leaves the others to be composed.
  std::string composed;
  for (const std::string_view name : SplitText(path, '/')) composed += ComposeAccents(name) + '/';
  composed.pop_back();
  if (has_backslashes_) std::ranges::replace(composed, '\\', '/');
  const std::vector<std::string_view> captures = regex_.Search(composed);
  if (captures.empty()) return std::nullopt;
  Placement placement;
  placement.label = fixed_class_;
  for (std::size_t i = 1; i < captures.size(); ++i) {
    const PathField field = fields_[i - 1];
    if (field == PathField::kSplit) {
      placement.split = SplitInPath(captures[i]);
    } else {
      std::string& text = field == PathField::kClass ? placement.label : placement.group;
      text.append(text.empty() ? "" : "/").append(captures[i]);
    }
  }
  return placement;
}

std::string AsPattern(std::string name) {
  // Patterns have no escapes.
  constexpr std::string_view kSpecial = "{}\\\n";
  std::ranges::replace_if(name, [&](char c) { return kSpecial.find(c) < kSpecial.size(); }, '*');
  return name;
}

bool NamesClasses(const std::string& layout) {
  return !layout.empty() && Pattern(layout).has_class();
}

std::optional<dataset::Split> SplitInPath(std::string_view word) {
  const std::string lower = AsciiLower(word);
  if (lower == "eval" || lower == "evaluation" || lower == "holdout") return dataset::Split::kTest;
  return SplitCalled(word);
}

}  // namespace shardline::source
