#include "shardline/source/labels/parsing/literal.h"

#include <fmt/format.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <string>
#include <utility>

#include "shardline/base/json/json.h"
#include "shardline/base/text/text.h"
#include "shardline/source/labels/parsing/columns.h"

namespace shardline::source {
namespace {

// What a value's type prints round it, as in array([1, 2], dtype=int8).
bool IsTypeName(std::string_view name) {
  const bool is_qualified =
      name.starts_with("np.") || name.starts_with("numpy.") || name.starts_with("tf.");
  return is_qualified || name == "array" || name == "tensor" || name == "list" || name == "set" ||
         name == "frozenset" || name == "Index" || name == "dict_keys";
}

bool IsNullWord(std::string_view word) {
  return word == "None" || word == "null" || word == "nan" || word == "np.nan" ||
         MeansNoValue(word);
}

// NumPy puts only blanks between these.
bool IsAtom(std::string_view word) {
  return IsNullWord(word) || ParseFlagCell(word).has_value() || IsNumberCell(word) || word == "...";
}

class LiteralParser {
 public:
  explicit LiteralParser(std::string_view text) : rest_(text) {}

  std::optional<Json> Whole() {
    Json value = Value(0);
    return failed_ || !rest_.empty() ? std::nullopt : std::optional(std::move(value));
  }

 private:
  Json Value(int depth) {
    constexpr int kDeepest = 16;
    Skip(kSpaces);
    if (rest_.empty() || depth > kDeepest) return Fail();
    if (Take('[')) return Items(']', depth);
    if (Take('(')) return Items(')', depth);
    if (Take('{')) return Items('}', depth);
    if (AtQuote()) return Quoted(false);
    const std::string_view word = Word();
    if (AtQuote() && (word == "b" || word == "u")) return Quoted(word == "b");
    if (IsTypeName(word) && Take('(')) {
      const Json arguments = Items(')', depth);
      return arguments.empty() ? arguments : arguments.front();
    }
    // The dots stand for items that NumPy left out.
    if (word.empty() || word == "..." || (!IsAtom(word) && (AtQuote() || rest_.starts_with('(')))) {
      return Fail();
    }
    if (word == "np.True_" || word == "np.False_") return word.substr(3, word.size() - 4);
    return IsNullWord(word) ? Json() : Json(word);
  }

  Json Items(char closer, int depth) {
    Json items = Json::array();
    Json members = Json::object();
    for (Skip(kGaps); !failed_ && !Take(closer); Skip(kGaps)) {
      Json item = Value(depth + 1);
      Skip(kSpaces);
      if (closer == ')' && Take('=')) {
        Value(depth + 1);  // Such as a dtype.
      } else if (closer == '}' && item.is_string() && Take(':')) {
        members[item.get<std::string>()] = Value(depth + 1);
      } else {
        items.push_back(std::move(item));
      }
    }
    if (!items.empty() && !members.empty()) return Fail();
    return closer == '}' && items.empty() ? members : items;
  }

  // Without quotes, a name may hold spaces, as in [big dog, cat].
  std::string_view Word() {
    constexpr std::string_view kEnds = " \t\n,:='\"()[]{}";
    const std::string_view start = rest_;
    const auto piece = [&] { return rest_.substr(0, rest_.find_first_of(kEnds)); };
    const bool is_atom = IsAtom(piece());
    do {
      rest_.remove_prefix(piece().size());
      Skip(kSpaces);
    } while (!piece().empty() && !(is_atom && IsAtom(piece())));
    return TrimSpace(start.substr(0, start.size() - rest_.size()));
  }

  Json Quoted(bool holds_bytes) {
    const char quote = TakeAny();
    std::string text;
    while (!failed_ && !Take(quote)) {
      if (Take('\\')) {
        Escape(holds_bytes, text);
      } else {
        text += TakeAny();
      }
    }
    return text;
  }

  void Escape(bool holds_bytes, std::string& text) {
    const char kind = TakeAny();
    if (kind != 'x' && kind != 'u' && kind != 'U') {
      text += kind == 'n' ? '\n' : kind == 't' ? '\t' : kind == 'r' ? '\r' : kind;
      return;
    }
    const std::string_view digits = rest_.substr(0, kind == 'x' ? 2 : kind == 'u' ? 4 : 8);
    utf8proc_int32_t code = 0;
    failed_ |= std::from_chars(digits.begin(), digits.end(), code, 16).ptr != digits.end();
    rest_.remove_prefix(digits.size());
    if (holds_bytes) {
      text += static_cast<char>(code);
      return;
    }
    std::array<utf8proc_uint8_t, 4> bytes = {};
    text.append(bytes.begin(), bytes.begin() + utf8proc_encode_char(code, bytes.data()));
  }

  bool AtQuote() const { return rest_.starts_with('\'') || rest_.starts_with('"'); }

  bool Take(char c) { return rest_.starts_with(c) && TakeAny() == c; }

  char TakeAny() {
    failed_ |= rest_.empty();
    const char c = rest_.empty() ? '\0' : rest_.front();
    rest_.remove_prefix(rest_.empty() ? 0 : 1);
    return c;
  }

  void Skip(std::string_view these) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(these), rest_.size()));
  }

  Json Fail() {
    failed_ = true;
    return {};
  }

  static constexpr std::string_view kSpaces = " \t\n";
  static constexpr std::string_view kGaps = " \t\n,";
  std::string_view rest_;
  bool failed_ = false;
};

}  // namespace

std::optional<Json> ParseLiteral(std::string_view cell) {
  if (cell.size() > 2 && cell.starts_with('\'') && cell.ends_with('\'')) {
    // One string, or a list whose brackets were stripped.
    std::optional<Json> items = ParseLiteral(fmt::format("[{}]", cell));
    return items && items->size() == 1 ? std::optional(items->front()) : items;
  }
  const bool is_bracketed = cell.ends_with(']') || cell.ends_with('}') || cell.ends_with(')');
  if (!is_bracketed && !cell.starts_with("b'") && !cell.starts_with("np.")) return std::nullopt;
  // A name in parentheses is no tuple.
  if (cell.starts_with('(') && cell != "()" && cell.find_first_of(",'\"") > cell.size()) {
    return std::nullopt;
  }
  // JSON spells one character as two escapes, where Python has one.
  if (cell.find("\\ud") < cell.size() && Json::accept(cell)) return ParseJson(cell, "the cell");
  return LiteralParser(cell).Whole();
}

bool StartsLikeLiteral(std::string_view cell) {
  const std::size_t inside = cell.find_first_not_of("[({");
  if (inside == 0 || inside == std::string_view::npos) return cell.starts_with("array([");
  return cell[inside] == '\'' || cell[inside] == '"' || cell.find(" ...") < cell.size();
}

}  // namespace shardline::source
