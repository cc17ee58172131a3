#include "shardline/job/run_folder.h"

#include <algorithm>

#include "shardline/base/error.h"
#include "shardline/base/text.h"
#include "shardline/pack/pack.h"
#include "shardline/storage/path.h"

namespace shardline::job {
namespace {

constexpr std::string_view kRunPrefix = "run-";
constexpr std::uint64_t kMostRuns = 1'000'000;

}  // namespace

std::string RunFolder::Path() const {
  return number == 1 ? output : storage::Join(output, fmt::format("{}{:04}", kRunPrefix, number));
}

std::string RunFolder::Dataset() const { return storage::Join(Path(), "dataset"); }

std::string RunFolder::Features() const { return storage::Join(output, "features"); }

std::optional<pack::Plan> RunFolder::SavedPlan(storage::Storage& storage) const {
  return pack::ReadSavedPlan(storage, Dataset());
}

bool RunFolder::IsPacked(storage::Storage& storage) const {
  return storage.Stat(storage::Join(Dataset(), dataset::kManifestFile)).has_value();
}

bool RunFolder::IsTrained(storage::Storage& storage) const {
  return storage.Stat(storage::Join(Path(), "metrics.json")).has_value();
}

std::string RunFolder::DatasetToReuse(storage::Storage& storage) const {
  const RunFolder previous{output, number - 1};
  return number > 1 && previous.IsPacked(storage) ? previous.Dataset() : "";
}

RunFolder LatestRun(storage::Storage& storage, const std::string& output) {
  RunFolder latest{.output = output};
  const auto listing = storage.List({.prefix = storage::AsFolder(output), .recursive = false});
  while (const auto page = listing->Next()) {
    for (const std::string_view folder : page->folders) {
      const std::string_view name = storage::NameOf(folder.substr(0, folder.size() - 1));
      if (!name.starts_with(kRunPrefix)) continue;
      const std::uint64_t number = ParseUnsigned(name.substr(kRunPrefix.size())).value_or(0);
      const RunFolder found{output, static_cast<int>(std::min(number, kMostRuns))};
      if (found.number > latest.number && storage::AsFolder(found.Path()) == folder) latest = found;
    }
  }
  return latest;
}

RunFolder ChooseRun(storage::Storage& storage, const RunFolder& latest, bool overwrite,
                    const std::function<pack::Plan()>& plan) {
  if (overwrite) return latest;
  if (const std::optional<pack::Plan> saved = latest.SavedPlan(storage)) {
    return saved->fingerprint == plan().fingerprint ? latest : latest.Next();
  }
  // A model whose dataset was deleted is an earlier run too.
  return latest.IsTrained(storage) ? latest.Next() : latest;
}

pack::Plan PlanPacking(const Context& context, pack::Options options) {
  options.dry_run = true;
  return pack::Pack(context.storage, options, context.progress).plan;
}

}  // namespace shardline::job
