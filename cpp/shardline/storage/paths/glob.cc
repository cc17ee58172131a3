#include "shardline/storage/paths/glob.h"

#include <fnmatch.h>

#include <utility>

#include "shardline/storage/objects.h"

namespace shardline::storage {
namespace {

std::vector<ObjectInfo> GlobFrom(Storage& storage, const std::string& pattern, std::size_t fixed) {
  const std::string prefix = pattern.substr(0, fixed);
  const std::string rest = pattern.substr(prefix.size());
  std::vector<ObjectInfo> found;
  ForEachObject(storage, {.prefix = prefix, .recursive = rest.find('/') != std::string::npos},
                [&](ObjectInfo&& object) {
                  const char* const name = object.path.c_str() + prefix.size();
                  if (fnmatch(rest.c_str(), name, FNM_PATHNAME | FNM_NOESCAPE) != 0) return;
                  if (object.path.find("/.", prefix.rfind('/')) != std::string::npos) return;
                  found.push_back(std::move(object));
                });
  return found;
}

}  // namespace

std::vector<ObjectInfo> Glob(Storage& storage, const std::string& pattern) {
  // Brackets are likelier to be part of a folder's name, as in "photos [2024]".
  const std::size_t first = pattern.find_first_of(kWildcards);
  const std::size_t first_star = pattern.find_first_of("*?");
  if (first < first_star && first_star != std::string::npos) {
    if (auto found = GlobFrom(storage, pattern, first_star); !found.empty()) return found;
  }
  return GlobFrom(storage, pattern, first);
}

}  // namespace shardline::storage
