#include "shardline/pack/writing/sources_file.h"

#include <unordered_map>

#include "shardline/base/hash.h"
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
  std::string for_splits;
  if (options.split_by != SplitBy::kPath && entry.crc32c) {
    for_splits = fmt::format(R"(,"crc32c":{})", *entry.crc32c);
  }
  // A hash, since the group may be a patient's name.
  if (const std::string_view group = GroupOf(entry, options); !group.empty()) {
    for_splits += fmt::format(R"(,"group":"{:016x}")", Hash(group));
  }
  return fmt::format(R"({{"path":{},"size":{},"version":{}{}{},"outcome":"{}"{}{}}}{})",
                     Quoted(entry.name), entry.size, Quoted(entry.version), for_splits,
                     if_any("origin", source::OriginOf(entry.split, options.source)), outcome,
                     if_any("reason", rejection ? rejection->reason : conversion),
                     entry.columns.empty() ? "" : R"(,"columns":)" + entry.columns, '\n');
}

std::uint64_t InputKey(std::string_view name, std::uint64_t size, std::string_view version,
                       std::string_view origin) {
  return Hash(origin, Hash(version, Hash(name, size)));
}

void ReadSourcesLines(std::string_view text, std::string_view path,
                      const std::function<void(const InputLine&)>& visit) {
  const auto parse = [](const Json& json) {
    return InputLine{
        NameFromJson(json.at("path")),
        json.at("size"),
        NameFromJson(json.at("version")),
        json.value("origin", ""),
        json.at("outcome") == "rejected",
        json.value("reason", ""),
        json.contains("crc32c") ? std::optional<std::uint32_t>(json["crc32c"]) : std::nullopt};
  };
  const std::string shown = Printable(path);
  for (const std::string_view line : SplitText(text, '\n')) {
    if (!line.empty()) visit(ReadJson(line, shown, parse));
  }
}

}  // namespace shardline::pack
