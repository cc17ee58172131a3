#include "shardline/source/walk.h"

namespace shardline::source {

inline std::optional<std::string_view> ClassFolderOf(const FolderSource& source,
                                                     std::string_view path) {
  if (!Place(source, Pattern(source.PatternText()), path)) return std::nullopt;
  path.remove_prefix(source.root.size());
  if (source.split_folders) path.remove_prefix(path.find('/') + 1);
  return path.substr(0, path.find('/'));
}

}  // namespace shardline::source
