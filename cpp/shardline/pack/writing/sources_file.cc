#include "shardline/pack/writing/sources_file.h"

#include <unordered_map>

#include "shardline/base/hash.h"
#include "shardline/base/json/json.h"
#include "shardline/source/selection/exclusions.h"
#include "shardline/storage/objects.h"
#include "shardline/storage/paths/path.h"

namespace shardline::pack {
namespace {

// The files that differ in one way.
class FileChanges {
 public:
  explicit FileChanges(std::string_view how) : how_(how) {}

  void Add(const std::string& name) {
    if (++count_ == 1 || name < example_) example_ = name;
  }

  void AppendTo(std::string& text) const {
    if (count_ == 0) return;
    text += fmt::format("{}{} {}{} {}", text.empty() ? "" : "; ", Counted(count_, "file"), how_,
                        count_ == 1 ? ":" : ", such as", Printable(example_));
  }

 private:
  std::string_view how_;
  std::uint64_t count_ = 0;
  std::string example_;
};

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
                      const std::function<void(const SourceOutcome&)>& visit) {
  const auto parse = [](const Json& json) {
    return SourceOutcome{UnescapeBytes(json.at("path").get<std::string>()),
                         json.at("size"),
                         UnescapeBytes(json.at("version").get<std::string>()),
                         json.value("origin", ""),
                         json.at("outcome") == "rejected",
                         json.value("reason", "")};
  };
  const std::string shown = Printable(path);
  for (const std::string_view line : SplitText(text, '\n')) {
    if (!line.empty()) visit(ReadJson(line, shown, parse));
  }
}

std::string DescribeInputChanges(storage::Storage& storage, const Plan& saved,
                                 const std::string& folder, const EntryStore& listed) {
  // Hashes of name and version. Two sources may share a name.
  std::unordered_multimap<std::uint64_t, std::uint64_t> unmatched;
  listed.ForEach([&](const source::Entry& entry) {
    unmatched.emplace(Hash(entry.name), Hash(entry.version));
  });

  FileChanges added("added");
  FileChanges removed("removed");
  FileChanges changed("changed");
  for (const dataset::ShardId& shard : dataset::AllShards(saved.shards)) {
    const std::string path = storage::Join(folder, shard.SourcesFile());
    const std::string text = storage::ReadIfPresent(storage, path).value_or("");
    ReadSourcesLines(text, path, [&](const SourceOutcome& input) {
      const auto [first, last] = unmatched.equal_range(Hash(input.name));
      if (first == last) return removed.Add(input.name);
      const auto same =
          std::find_if(first, last, [&](auto& pair) { return pair.second == Hash(input.version); });
      if (same == last) changed.Add(input.name);
      unmatched.erase(same == last ? first : same);
    });
  }
  listed.ForEach([&](const source::Entry& entry) {
    if (unmatched.contains(Hash(entry.name))) added.Add(entry.name);
  });

  std::string text;
  for (const FileChanges* changes : {&added, &removed, &changed}) changes->AppendTo(text);
  return text;
}

}  // namespace shardline::pack
