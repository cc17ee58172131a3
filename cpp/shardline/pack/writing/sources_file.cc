#include "shardline/pack/writing/sources_file.h"

#include <unordered_map>

#include "shardline/base/json/json.h"
#include "shardline/source/selection/exclusions.h"

namespace shardline::pack {
namespace {

std::string Quoted(std::string_view bytes) { return CompactJson(EscapeBytes(bytes)); }

}  // namespace

std::string SourcesLine(const source::Entry& entry, const std::optional<Rejection>& rejection,
                        std::string_view conversion, const Options& options) {
  std::string_view outcome = conversion.empty() ? "packed" : "converted";
  if (rejection) outcome = "rejected";
  const auto if_any = [](std::string_view key, std::string_view value) {
    return value.empty() ? "" : fmt::format(R"(,"{}":{})", key, Quoted(value));
  };
  return fmt::format(R"({{"path":{},"size":{},"version":{}{},"outcome":"{}"{}{}}}{})",
                     Quoted(entry.name), entry.size, Quoted(entry.version),
                     if_any("origin", source::OriginOf(entry.split, options.source)), outcome,
                     if_any("reason", rejection ? rejection->reason : conversion),
                     entry.columns.empty() ? "" : R"(,"columns":)" + entry.columns, '\n');
}

void ReadSourcesLines(std::string_view text, std::string_view path,
                      const std::function<void(const InputLine&)>& visit) {
  const auto parse = [](const Json& json) {
    return InputLine{NameFromJson(json.at("path")),    json.at("size"),
                     NameFromJson(json.at("version")), json.value("origin", ""),
                     json.at("outcome") == "rejected", json.value("reason", "")};
  };
  const std::string shown = Printable(path);
  for (const std::string_view line : SplitText(text, '\n')) {
    if (!line.empty()) visit(ReadJson(line, shown, parse));
  }
}

}  // namespace shardline::pack
