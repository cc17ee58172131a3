#include "shardline/storage/paths/path.h"

#include <filesystem>

#include "shardline/base/error.h"
#include "shardline/base/text/text.h"

namespace shardline::storage {

std::string_view Scheme(std::string_view path) {
  const std::size_t end = path.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789");
  if (end == std::string_view::npos || !path.substr(end).starts_with("://")) return {};
  return path.substr(0, end);
}

void RequireNoNul(std::string_view path) {
  if (path.find('\0') == std::string_view::npos) return;
  throw Error(ErrorKind::kUsage, "{} is not a path: it holds a NUL character", Printable(path));
}

std::string Canonical(std::string_view path) {
  if (path.empty()) throw Error(ErrorKind::kUsage, "a path is empty; name a file or a folder");
  RequireNoNul(path);
  std::string canonical(path);
  if (Scheme(path).empty()) {
    const std::filesystem::path absolute = std::filesystem::absolute(path);
    std::error_code unreadable;
    canonical = std::filesystem::weakly_canonical(absolute, unreadable);
    if (unreadable) canonical = absolute.lexically_normal();
  }
  while (canonical.size() > 1 && canonical.ends_with('/') && !canonical.ends_with("://")) {
    canonical.pop_back();
  }
  return canonical;
}

std::string AsFolder(std::string_view path) {
  std::string folder(path);
  if (!folder.ends_with('/')) folder += '/';
  return folder;
}

}  // namespace shardline::storage
