#include <unordered_map>

#include "shardline/base/error.h"
#include "shardline/base/text/text.h"
#include "shardline/source/source.h"
#include "shardline/source/text/lines.h"

namespace shardline::source {

std::vector<std::string> ReadClassList(storage::Storage& storage, const std::string& path,
                                       const std::string& encoding) {
  const std::optional<storage::ObjectInfo> file = storage.Stat(path);
  if (!file) {
    throw Error(ErrorKind::kNotFound, "the class list {} does not exist; check the path",
                Printable(path));
  }
  LineReader lines(storage, *file, encoding);
  std::vector<std::string> classes;
  std::unordered_map<std::string, std::uint64_t> first_lines;
  while (const std::optional<std::string_view> line = lines.Next()) {
    const std::string name = ComposeAccents(TrimBlank(*line));
    if (name.empty()) continue;
    const auto [first, is_new] = first_lines.emplace(name, lines.line());
    if (!is_new) {
      throw lines.Problem(lines.line(), fmt::format("'{}' is on line {} too; list each class once",
                                                    name, first->second));
    }
    classes.push_back(name);
  }
  if (classes.empty()) {
    throw Error(ErrorKind::kData, "the class list {} is empty; give one class name to a line",
                Printable(path));
  }
  return classes;
}

}  // namespace shardline::source
