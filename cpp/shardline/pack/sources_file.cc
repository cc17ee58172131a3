#include "shardline/pack/sources_file.h"

#include <unordered_map>

#include "shardline/base/hash.h"
#include "shardline/base/json.h"
#include "shardline/storage/objects.h"
#include "shardline/storage/path.h"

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
                        std::string_view conversion) {
  std::string_view outcome = conversion.empty() ? "packed" : "converted";
  if (rejection) outcome = "rejected";
  const std::string_view reason = rejection ? rejection->reason : conversion;
  return fmt::format(R"({{"path":{},"size":{},"version":{},"outcome":"{}"{}}}{})",
                     Quoted(entry.name), entry.size, Quoted(entry.version), outcome,
                     reason.empty() ? "" : R"(,"reason":)" + Quoted(reason), '\n');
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
    for (const std::string_view line : SplitText(text, '\n')) {
      if (line.empty()) continue;
      ReadJson(line, Printable(path), [&](const Json& json) {
        const std::string name = UnescapeBytes(json.at("path").get<std::string>());
        const std::uint64_t version = Hash(UnescapeBytes(json.at("version").get<std::string>()));
        const auto [first, last] = unmatched.equal_range(Hash(name));
        if (first == last) return removed.Add(name);
        const auto same =
            std::find_if(first, last, [&](auto& pair) { return pair.second == version; });
        if (same == last) changed.Add(name);
        unmatched.erase(same == last ? first : same);
      });
    }
  }
  listed.ForEach([&](const source::Entry& entry) {
    if (unmatched.contains(Hash(entry.name))) added.Add(entry.name);
  });

  std::string text;
  for (const FileChanges* changes : {&added, &removed, &changed}) changes->AppendTo(text);
  return text;
}

}  // namespace shardline::pack
