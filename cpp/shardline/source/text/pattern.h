#pragma once

// For --layout and --ignore: the shape of a relative path, and where its class, split and group
// lie.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "shardline/dataset/format/split.h"
#include "shardline/source/text/regex.h"

namespace shardline::source {

inline constexpr std::string_view kClassFolders = "{class}/**";
inline constexpr std::string_view kSplitFolders = "{split}/{class}/**";

// For a file that --layout does not match.
inline constexpr const char* kUnmatchedReason = "not_in_layout";
inline constexpr const char* kUnmatchedDetail = "--layout does not match it";

// What a path says. Where a field occurs twice, its parts are joined by a slash.
struct Placement {
  std::string label;
  std::optional<dataset::Split> split;
  std::string group;
};

enum class PathField : std::uint8_t { kClass, kSplit, kGroup };

// Cheap to copy, and thread-safe.
class Pattern {
 public:
  // Throws kUsage if the text is malformed.
  explicit Pattern(std::string_view text);

  std::optional<Placement> Match(std::string_view path) const;

  bool has_fields() const { return !fields_.empty() || has_class(); }
  bool has_class() const;

 private:
  std::vector<PathField> fields_;
  std::string fixed_class_;  // From {class=NAME}, which matches no text.
  Regex regex_;
  bool has_backslashes_;  // Then they may be in the files' very names.
};

// A pattern for --ignore that matches this name.
std::string AsPattern(std::string name);

// Whether there is a layout, and it has a {class}.
bool NamesClasses(const std::string& layout);

// The split that a word stands for in a path, where more words do than in a table's cell.
std::optional<dataset::Split> SplitInPath(std::string_view word);

}  // namespace shardline::source
