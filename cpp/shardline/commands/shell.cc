#include "shardline/commands/shell.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "shardline/base/text/text.h"

namespace shardline::commands {

std::string AsShellWord(const std::string& word) {
  const auto is_plain = [](unsigned char c) {
    return c < 128 && (std::isalnum(c) != 0 ||
                       std::string_view("_-./:=@,+").find(c) != std::string_view::npos);
  };
  if (!word.empty() && std::ranges::all_of(word, is_plain)) return word;
  const bool printable = Printable(word) == word;
  std::string quoted = printable ? "'" : "$'";
  for (const char c : word) {
    if (printable) {
      quoted += c == '\'' ? std::string("'\\''") : std::string(1, c);
    } else {
      quoted +=
          is_plain(c) ? std::string(1, c) : fmt::format("\\x{:02x}", static_cast<unsigned char>(c));
    }
  }
  return quoted + "'";
}

}  // namespace shardline::commands
