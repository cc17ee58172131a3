#pragma once

// --layout: where the class, the split and the group lie in a relative path.

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "shardline/dataset/split.h"

namespace shardline::source {

inline constexpr std::string_view kClassFolders = "{class}/**";
inline constexpr std::string_view kSplitFolders = "{split}/{class}/**";

// The reason for ignoring a file that the pattern does not match.
inline constexpr std::string_view kUnmatchedReason = "not_in_layout";

// What a path says. Where a field occurs twice, its parts are joined by a slash.
struct Placement {
  std::string label;
  std::optional<dataset::Split> split;
  std::string group;
};

// Cheap to copy, and thread-safe.
class Pattern {
 public:
  // Throws kUsage if the text is malformed.
  explicit Pattern(std::string_view text);

  std::optional<Placement> Match(std::string_view path) const;

  bool has_class() const;

 private:
  struct Compiled;
  std::shared_ptr<const Compiled> compiled_;
};

// The split that a word stands for in a path, where more words do than in a table's cell.
std::optional<dataset::Split> SplitInPath(std::string_view word);

}  // namespace shardline::source
