#include "shardline/dataset/dataset.h"

#include <fmt/format.h>

#include "shardline/base/text/spelling.h"
#include "shardline/base/text/text.h"
#include "shardline/dataset/reading/reader.h"
#include "shardline/storage/paths/path.h"

namespace shardline::dataset {

std::string Dataset::PathOf(std::string_view file) const { return storage::Join(folder, file); }

const SplitInfo& Dataset::SplitNamed(std::string_view name) const {
  std::vector<std::string> present;
  for (const Split split : manifest.Splits()) {
    if (SplitName(split) == name) return manifest.splits[split];
    present.emplace_back(SplitName(split));
  }
  throw Error(ErrorKind::kUsage, "{} has no split '{}'; it has {}{}", Printable(folder),
              Printable(name), fmt::join(present, ", "), DidYouMean(present, name));
}

Error Dataset::Damage(std::string_view file, std::uint64_t offset, std::string_view cause) const {
  return {ErrorKind::kData,
          "{} at offset {}: {}. Restore the file from a copy, or pack again with --overwrite",
          Printable(PathOf(file)), offset, cause};
}

Dataset Open(storage::Storage& storage, std::string_view path) {
  Dataset dataset{.folder = storage::Canonical(path)};
  for (int attempt = 1;; ++attempt) {
    const auto object = storage.Stat(dataset.PathOf(kManifestFile));
    if (!object) break;
    try {
      std::string text = storage.Read({object->path, object->version}).get();
      dataset.manifest = ParseManifest(text, Printable(object->path));
      dataset.pin = std::make_shared<Pin>(std::move(text), object->version);
      return dataset;
    } catch (const Error& error) {
      const bool worth_repeating = error.kind() == ErrorKind::kData ||
                                   error.kind() == ErrorKind::kChanged ||
                                   error.kind() == ErrorKind::kNotFound;
      if (!worth_repeating || attempt == kReadAttempts) throw;
    }
  }
  if (storage.Stat(dataset.PathOf(kPlanFile))) {
    throw Error(ErrorKind::kData,
                "{} is unfinished: it has no manifest.json yet. Run the same `shardline pack` "
                "command again to complete it",
                Printable(dataset.folder));
  }
  throw Error(ErrorKind::kNotFound,
              "{} is not a dataset: it has no manifest.json. Make one with `shardline pack`",
              Printable(dataset.folder));
}

bool IsOurs(storage::Storage& storage, std::string_view path) {
  const std::string folder = storage::Canonical(path);
  return storage.Stat(storage::Join(folder, kManifestFile)) ||
         storage.Stat(storage::Join(folder, kPlanFile));
}

}  // namespace shardline::dataset
