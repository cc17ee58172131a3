#include "shardline/job/training/run_folder.h"

#include <algorithm>
#include <array>
#include <utility>

#include "shardline/base/error.h"
#include "shardline/base/text/text.h"
#include "shardline/pack/pack.h"
#include "shardline/storage/objects.h"
#include "shardline/storage/paths/path.h"

namespace shardline::job {
namespace {

constexpr std::string_view kRunPrefix = "run-";
constexpr std::uint64_t kMostRuns = 1'000'000;
constexpr std::string_view kOptionsFile = "options.json";

// The files that training replaces, each with text that every one of ours holds. The first is
// written as a run begins.
constexpr std::array<std::pair<std::string_view, std::string_view>, 6> kMarksOfOurFiles = {{
    {kOptionsFile, R"("eval_crop")"},
    {"dataset.json", R"("fingerprint")"},
    {"speed.json", R"("input_wait")"},
    {"metrics.json", R"("per_class")"},
    {"comparison.json", R"("worse")"},
    {"report.html", "<h2>Worst mistakes"},
}};

// If `folder`, which ends in a slash, is that of a run after the first.
std::optional<int> NumberOfRun(const std::string& output, std::string_view folder) {
  const std::string_view name = storage::NameOf(folder.substr(0, folder.size() - 1));
  if (!name.starts_with(kRunPrefix)) return std::nullopt;
  const std::uint64_t number = ParseUnsigned(name.substr(kRunPrefix.size())).value_or(0);
  const RunFolder run{output, static_cast<int>(std::min(number, kMostRuns))};
  return run.number > 1 && storage::AsFolder(run.Path()) == folder ? std::optional(run.number)
                                                                   : std::nullopt;
}

// The highest first, and 1 last.
std::vector<int> RunNumbers(storage::Storage& storage, const std::string& output) {
  std::vector<int> numbers = {1};
  const auto listing =
      storage.List({.prefix = storage::Join(output, kRunPrefix), .recursive = false});
  while (const auto page = listing->Next()) {
    for (const std::string_view folder : page->folders) {
      if (const std::optional<int> number = NumberOfRun(output, folder)) numbers.push_back(*number);
    }
  }
  std::ranges::sort(numbers, std::greater());
  return numbers;
}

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

void RunFolder::RequireOurs(storage::Storage& storage) const {
  const auto refuse = [&](std::string_view name) {
    throw Error(ErrorKind::kUsage,
                "{} is in the way, and no run in this OUTPUT wrote it. Move it, or choose another "
                "OUTPUT",
                Printable(storage::Join(Path(), name)));
  };
  const auto lists = [&](std::string_view prefix) {
    bool found = false;
    storage::ForEachObject(storage, {.prefix = storage::Join(Path(), prefix)},
                           [&](storage::ObjectInfo&&) { found = true; });
    return found;
  };
  bool has_begun = lists("checkpoints/step-0");
  for (const auto& [name, mark] : kMarksOfOurFiles) {
    const auto text = storage::ReadIfPresent(storage, storage::Join(Path(), name));
    if (!text) continue;
    has_begun |= name == kOptionsFile;
    if (!has_begun || text->find(mark) == std::string::npos) refuse(name);
  }
  const auto has = [&](const char* name) { return storage.Stat(storage::Join(Path(), name)); };
  // Our export writes the card before the graph.
  const bool lacks_card = has("model/saved_model.pb") && !has("model/assets.extra/shardline.json");
  if (lacks_card || (!has_begun && lists("model/"))) refuse("model");
}

std::string RunFolder::DatasetToReuse(storage::Storage& storage) const {
  if (number == 1) return "";
  for (const int earlier : RunNumbers(storage, output)) {
    const RunFolder run{output, earlier};
    if (earlier < number && run.IsPacked(storage)) return run.Dataset();
  }
  return "";
}

RunFolder RunAt(const std::string& path) {
  if (!storage::NameOf(path).starts_with(kRunPrefix)) return {path};
  const std::string output = storage::Canonical(std::string(storage::FolderOf(path)));
  const std::optional<int> number = NumberOfRun(output, storage::AsFolder(path));
  return number ? RunFolder{output, *number} : RunFolder{path};
}

RunFolder LatestRun(storage::Storage& storage, const std::string& output) {
  return {output, RunNumbers(storage, output).front()};
}

std::optional<RunFolder> LatestFinishedRun(storage::Storage& storage, const std::string& output,
                                           int before) {
  for (const int number : RunNumbers(storage, output)) {
    RunFolder run{output, number};
    if (number < before && run.IsTrained(storage)) return run;
  }
  return std::nullopt;
}

NamedRun RunNamedBy(storage::Storage& storage, const std::string& output,
                    const std::string& writing) {
  const std::string path = storage::Canonical(output);
  if (storage::NameOf(path) == "run-0001" && !RunFolder{path}.IsTrained(storage)) {
    return {storage::Join(storage::FolderOf(path), "model")};
  }
  const RunFolder latest = LatestRun(storage, path);
  if (latest.number == 1) return {path};
  const int before = NumberOfRun(path, storage::AsFolder(writing)).value_or(INT_MAX);
  const std::optional<RunFolder> finished = LatestFinishedRun(storage, path, before);
  if (!finished) return {path};
  std::string note = fmt::format("Taking the latest finished run: {}",
                                 Printable(storage::Join(finished->Path(), "model")));
  if (finished->number < latest.number && before == INT_MAX) {
    note += fmt::format(". {} has not finished", Printable(latest.Path()));
  }
  return {finished->Path(), note};
}

RunFolder ChooseRun(storage::Storage& storage, const RunFolder& latest, bool overwrite,
                    const std::function<pack::Plan()>& plan) {
  if (overwrite) return latest;
  if (const std::optional<pack::Plan> saved = latest.SavedPlan(storage)) {
    return saved->fingerprint == plan().fingerprint ? latest : latest.Next();
  }
  latest.RequireOurs(storage);
  // A model whose dataset was deleted is an earlier run too.
  return latest.IsTrained(storage) ? latest.Next() : latest;
}

pack::Plan PlanPacking(const Context& context, pack::Options options) {
  options.dry_run = true;
  return pack::Pack(context.storage, options, context.progress).plan;
}

}  // namespace shardline::job
