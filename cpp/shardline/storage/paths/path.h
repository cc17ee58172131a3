#pragma once

#include <string>
#include <string_view>

namespace shardline::storage {

// "gs" for gs://bucket/name; empty for a local path.
std::string_view Scheme(std::string_view path);

inline bool IsAbsolute(std::string_view path) {
  return path.starts_with('/') || !Scheme(path).empty();
}

// Throws kUsage. The system would end the path at a NUL, and open something else.
void RequireNoNul(std::string_view path);

// One spelling per place, with no trailing slash: a local path becomes absolute, with links
// resolved as far as it exists.
std::string Canonical(std::string_view path);

// `path`, ending in a slash.
std::string AsFolder(std::string_view path);

inline std::string Join(std::string_view folder, std::string_view name) {
  return AsFolder(folder).append(name);
}

// Up to and including the last slash, and what follows it.
inline std::string_view FolderOf(std::string_view path) {
  return path.substr(0, path.rfind('/') + 1);
}
inline std::string_view NameOf(std::string_view path) { return path.substr(path.rfind('/') + 1); }

}  // namespace shardline::storage
