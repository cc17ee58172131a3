#include "shardline/source/listing/archive_names.h"

#include <fmt/format.h>

#include <cctype>
#include <cstdint>

#include "shardline/base/error.h"
#include "shardline/base/text/text.h"
#include "shardline/source/text/regex.h"
#include "shardline/storage/paths/glob.h"
#include "shardline/storage/paths/path.h"

namespace shardline::source {
namespace {

std::vector<storage::ObjectInfo> ArchivesInRange(storage::Storage& storage,
                                                 const std::vector<std::string_view>& parts) {
  const std::uint64_t first = *ParseUnsigned(parts[2]);
  const std::uint64_t last = *ParseUnsigned(parts[3]);
  std::vector<storage::ObjectInfo> files;
  for (std::uint64_t i = first; i <= last; ++i) {
    const std::string path = fmt::format("{}{:0{}}{}", parts[1], i, parts[2].size(), parts[4]);
    const std::optional<storage::ObjectInfo> file = storage.Stat(path);
    if (!file) {
      throw Error(ErrorKind::kNotFound, "{} does not exist; check the range", Printable(path));
    }
    files.push_back(*file);
  }
  return files;
}

std::string QuotedForShell(std::string_view path) {
  const std::string text = Printable(path);
  return fmt::format("'{}'", fmt::join(SplitText(text, '\''), R"('\'')"));
}

// What to do with an archive that we do not read, to follow "X is". Empty for any other name.
std::string AdviceOnUnread(std::string_view path) {
  static const Regex kOtherFormat(
      R"((?i)\.(7z|rar|zipx|tar\.(?:lz4|lzma|lzo|lz|br|z))(?:\.[\d*?]+)?$)");
  static const Regex kZipVolume(R"((?is)^(.*)\.z\d\d$)");
  // As `split` and 7-Zip name them, or a pattern for those.
  static const Regex kPiece(R"((?is)^(.*?\.(?:zip|tgz|tar(?:\.(?:gz|bz2|xz|zst))?))"
                            R"()([._-](?:part[._-]?)?)(\d{2,4}|a[a-z]|[0a]*[*?]+)$)");
  static const Regex kBarePiece(R"((?is)^(.*)(\.part[._-]?)(a[a-z]|a?[*?]+)$)");
  if (const auto found = kOtherFormat.Search(path); !found.empty()) {
    return fmt::format("a {} archive, which is not read; unpack it, and pack the folder", found[1]);
  }
  if (const auto found = kZipVolume.Search(path); !found.empty()) {
    return fmt::format(
        "one part of a zip file. Join the parts with `zip -s 0 {} --out {}`, and pack that file",
        QuotedForShell(fmt::format("{}.zip", found[1])),
        QuotedForShell(fmt::format("{}-whole.zip", found[1])));
  }
  std::vector<std::string_view> found = kPiece.Search(path);
  if (found.empty()) found = kBarePiece.Search(path);
  if (found.empty()) return "";
  std::string_view counter = found[3];
  if (!storage::HasWildcard(counter)) counter = std::isdigit(counter[0]) != 0 ? "[0-9]*" : "??";
  return fmt::format(
      "one part of an archive. Join the parts with `cat {}{} > {}`, and pack that file",
      QuotedForShell(fmt::format("{}{}", found[1], found[2])), counter,
      QuotedForShell(fmt::format("{}{}", found[1], ArchiveStem(found[1]) ? "" : ".tar")));
}

}  // namespace

std::optional<std::string_view> ArchiveStem(std::string_view path) {
  const std::string_view name = storage::NameOf(path);
  const std::string lower = AsciiLower(name);
  for (const std::string_view end :
       {".zip", ".tar", ".tgz", ".tbz2", ".txz", ".tar.gz", ".tar.bz2", ".tar.xz", ".tar.zst"}) {
    if (lower.ends_with(end)) return name.substr(0, name.size() - end.size());
  }
  return std::nullopt;
}

std::vector<storage::ObjectInfo> ArchivesAt(storage::Storage& storage, const std::string& path) {
  if (!ArchiveStem(path)) return {};
  if (const std::optional<storage::ObjectInfo> file = storage.Stat(path)) return {*file};
  static const Regex kRange(R"((?s)^(.*)\{(\d{1,9})\.\.(\d{1,9})\}(.*))");
  if (const auto parts = kRange.Search(path); !parts.empty())
    return ArchivesInRange(storage, parts);
  return storage::HasWildcard(path) ? storage::Glob(storage, path)
                                    : std::vector<storage::ObjectInfo>();
}

bool NamesSomeArchive(std::string_view path) {
  return ArchiveStem(path) || !AdviceOnUnread(storage::NameOf(path)).empty();
}

void RefuseUnreadArchive(std::string_view path) {
  const std::string advice = AdviceOnUnread(path);
  if (!advice.empty()) throw Error(ErrorKind::kUsage, "{} is {}", Printable(path), advice);
}

}  // namespace shardline::source
