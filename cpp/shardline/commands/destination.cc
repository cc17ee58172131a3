#include "shardline/commands/destination.h"

#include <algorithm>
#include <array>

#include "shardline/base/error.h"
#include "shardline/base/text/text.h"
#include "shardline/dataset/format/layout.h"
#include "shardline/run/acceptance.h"
#include "shardline/source/archives/reader.h"
#include "shardline/source/listing/lister.h"
#include "shardline/source/text/names.h"
#include "shardline/storage/paths/path.h"

namespace shardline::commands {
namespace {

Error MistakenForSource(const Destination& destination, std::string_view why) {
  return {ErrorKind::kUsage,
          "{} {}, so it cannot be {}. After the sources, name a new folder to write to",
          Printable(destination.path), why, destination.argument};
}

bool IsPattern(std::string_view path) {
  return path.find('*') != std::string_view::npos ||
         (path.find('{') < path.size() && source::ArchiveStem(path));
}

bool WasWrittenTo(storage::Storage& storage, const Destination& destination) {
  const auto has = [&](std::string_view file) {
    return storage.Stat(storage::Join(destination.path, file)).has_value();
  };
  if (destination.argument == "DATASET") {
    return has(dataset::kPlanFile) || has(dataset::kManifestFile);
  }
  const run::Folder latest = run::LatestRun(storage, destination.path);
  return latest.number > 1 || latest.Has(storage, run::Item::kMetrics) ||
         storage.Stat(storage::Join(latest.Path(run::Item::kDataset), dataset::kPlanFile));
}

// Judged by its first files. A project's folder may well hold a few pictures among its code.
bool IsFolderOfImages(storage::Storage& storage, const std::string& folder) {
  constexpr int kMostSeen = 1000;
  constexpr int kFewestLoose = 5;
  int files = 0;
  int images = 0;
  bool in_subfolders = false;
  source::Lister lister(storage, {.prefix = folder});
  while (files < kMostSeen) {
    const std::optional<source::Found> found = lister.Next();
    if (!found) break;
    const std::string_view name = std::string_view(found->object.path).substr(folder.size());
    if (source::IsHidden(name) || source::IsSystemFile(name)) continue;
    ++files;
    if (!source::NamesSomeImage(name)) continue;
    ++images;
    in_subfolders |= storage::NameOf(name) != name;
  }
  return images * 4 >= files && (in_subfolders || images >= kFewestLoose);
}

}  // namespace

void RefuseSourceByName(const Destination& destination) {
  const std::string& path = destination.path;
  if (storage::FolderOf(path).ends_with("://")) return;  // A bucket's name may end in anything.
  constexpr std::array<std::string_view, 5> kTables = {"csv", "tsv", "txt", "json", "jsonl"};
  if (std::ranges::count(kTables, source::ExtensionOf(path)) > 0 || source::ArchiveStem(path) ||
      IsPattern(path)) {
    throw MistakenForSource(destination, "is named like a source");
  }
}

void RefuseSource(storage::Storage& storage, const Destination& destination,
                  const source::Options& sources) {
  if (storage.Stat(destination.path)) throw MistakenForSource(destination, "is a file");
  if (WasWrittenTo(storage, destination)) return;
  if (IsPattern(destination.path)) throw MistakenForSource(destination, "is a pattern");
  const std::string folder = storage::AsFolder(destination.path);
  // As in `run photos/ .`, where the images are those of the source.
  const auto lies_within = [&](const std::string& path) { return path.starts_with(folder); };
  if (std::ranges::any_of(source::SourcesIn(sources), lies_within)) return;
  if (storage.Stat(folder + std::string(dataset::kTfdsInfoFile)) ||
      IsFolderOfImages(storage, folder)) {
    throw MistakenForSource(destination, "holds images");
  }
}

}  // namespace shardline::commands
