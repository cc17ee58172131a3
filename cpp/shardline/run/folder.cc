#include "shardline/run/folder.h"

#include <algorithm>
#include <array>

#include "shardline/base/error.h"
#include "shardline/base/json/json.h"
#include "shardline/base/text/text.h"
#include "shardline/storage/objects.h"
#include "shardline/storage/paths/path.h"

namespace shardline::run {
namespace {

constexpr std::string_view kRunPrefix = "run-";
constexpr std::uint64_t kMostRuns = 1'000'000;
constexpr std::string_view kCard = "assets.extra/shardline.json";

struct Entry {
  std::string_view key;
  std::string_view name;
  std::string_view mark = {};  // In a file whose name is a common one: text that ours all hold.
};

// In the order of Item.
constexpr std::array<Entry, static_cast<std::size_t>(Item::kServing) + 1> kEntries = {{
    {"dataset", "dataset"},
    {"kept_options", "kept-options.json"},
    {"staging", "staging"},
    {"pipeline", "pipeline"},
    {"cloud_job", "vertex-job.txt"},
    {"progress", "progress.txt"},
    {"failure", "failure.txt"},
    {"superseded", ".superseded"},
    {"options", "options.json", R"("eval_crop")"},
    {"features", "features"},
    {"logs", "logs"},
    {"best", "best"},
    {"checkpoints", "checkpoints"},
    {"scores", "scores.json", R"("per_class")"},
    {"model", "model"},
    {"dataset_note", "dataset.json", R"("fingerprint")"},
    {"comparison", "comparison.json", R"("worse")"},
    {"speed", "speed.json", R"("input_wait")"},
    {"report", "report.html", "<h2>Worst mistakes"},
    {"metrics", "metrics.json", R"("per_class")"},
    {"audit_page", "run-audit.html"},
    {"audit", "run-audit.json"},
    {"serving", "serving"},
}};

bool HasAnyUnder(storage::Storage& storage, const std::string& prefix) {
  bool found = false;
  storage::ForEachObject(storage, {.prefix = prefix}, [&](storage::ObjectInfo&&) { found = true; });
  return found;
}

// If `folder`, which ends in a slash, is that of a run after the first.
std::optional<int> NumberOfRun(const std::string& output, std::string_view folder) {
  const std::string_view name = storage::NameOf(folder.substr(0, folder.size() - 1));
  if (!name.starts_with(kRunPrefix)) return std::nullopt;
  const std::uint64_t number = ParseUnsigned(name.substr(kRunPrefix.size())).value_or(0);
  const Folder run{output, static_cast<int>(std::min(number, kMostRuns))};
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

Json Layout() {
  Json layout = Json::object();
  for (const Entry& entry : kEntries) layout[std::string(entry.key)] = entry.name;
  return layout;
}

std::string Folder::Path() const {
  return number == 1 ? output : storage::Join(output, fmt::format("{}{:04}", kRunPrefix, number));
}

std::string Folder::Path(Item item) const {
  return storage::Join(Path(), kEntries.at(static_cast<std::size_t>(item)).name);
}

std::string Folder::Features() const { return Folder{output}.Path(Item::kFeatures); }

bool Folder::Has(storage::Storage& storage, Item file) const {
  return storage.Stat(Path(file)).has_value();
}

bool Folder::IsPacked(storage::Storage& storage) const {
  return storage.Stat(storage::Join(Path(Item::kDataset), dataset::kManifestFile)).has_value();
}

std::optional<pack::Plan> Folder::SavedPlan(storage::Storage& storage) const {
  return pack::ReadSavedPlan(storage, Path(Item::kDataset));
}

void Folder::RequireOurs(storage::Storage& storage) const {
  const auto refuse = [&](const std::string& path) {
    throw Error(ErrorKind::kUsage,
                "{} is in the way, and no run in this OUTPUT wrote it. Move it, or choose another "
                "OUTPUT",
                Printable(path));
  };
  const bool has_begun =
      Has(storage, Item::kOptions) || HasAnyUnder(storage, Path(Item::kCheckpoints) + "/step-0");
  for (const Entry& entry : kEntries) {
    if (entry.mark.empty()) continue;
    const std::string path = storage::Join(Path(), entry.name);
    const std::optional<std::string> text = storage::ReadIfPresent(storage, path);
    if (text && (!has_begun || text->find(entry.mark) == std::string::npos)) refuse(path);
  }
  // Our export writes the card before the graph.
  const NamedModel model{Path(Item::kModel)};
  const bool lacks_card =
      storage.Stat(model.path + "/saved_model.pb") && !storage.Stat(model.Card());
  if (lacks_card || (!has_begun && HasAnyUnder(storage, model.path + "/"))) refuse(model.path);
}

std::string Folder::DatasetToReuse(storage::Storage& storage) const {
  if (number == 1) return "";
  for (const int earlier : RunNumbers(storage, output)) {
    const Folder run{output, earlier};
    if (earlier < number && run.IsPacked(storage)) return run.Path(Item::kDataset);
  }
  return "";
}

Folder FolderAt(const std::string& path) {
  if (!storage::NameOf(path).starts_with(kRunPrefix)) return {path};
  const std::string output = storage::Canonical(std::string(storage::FolderOf(path)));
  const std::optional<int> number = NumberOfRun(output, storage::AsFolder(path));
  return number ? Folder{output, *number} : Folder{path};
}

Folder LatestRun(storage::Storage& storage, const std::string& output) {
  return {output, RunNumbers(storage, output).front()};
}

std::optional<Folder> LatestFinishedRun(storage::Storage& storage, const std::string& output,
                                        int before) {
  for (const int number : RunNumbers(storage, output)) {
    Folder run{output, number};
    if (number < before && run.Has(storage, Item::kMetrics)) return run;
  }
  return std::nullopt;
}

Folder ChooseRun(storage::Storage& storage, const Folder& latest,
                 const std::optional<pack::Plan>& listed) {
  if (const std::optional<pack::Plan> saved = latest.SavedPlan(storage); saved && listed) {
    return saved->fingerprint == listed->fingerprint ? latest : latest.Next();
  }
  latest.RequireOurs(storage);
  // A model whose dataset was deleted is an earlier run too.
  return latest.Has(storage, Item::kMetrics) ? latest.Next() : latest;
}

std::string NamedModel::Card() const { return storage::Join(path, kCard); }

NamedModel ModelNamedBy(storage::Storage& storage, const std::string& output,
                        const std::string& writing) {
  const std::string path = storage::Canonical(output);
  const Folder first{path};
  if (storage::NameOf(path) == "run-0001" && !first.Has(storage, Item::kMetrics)) {
    return {Folder{storage::Canonical(std::string(storage::FolderOf(path)))}.Path(Item::kModel)};
  }
  const Folder latest = LatestRun(storage, path);
  const int before = NumberOfRun(path, storage::AsFolder(writing)).value_or(INT_MAX);
  const std::optional<Folder> finished =
      latest.number > 1 ? LatestFinishedRun(storage, path, before) : std::nullopt;
  if (!finished) {
    NamedModel model{first.Path(Item::kModel)};
    return storage.Stat(model.Card()) ? model : NamedModel{path};
  }
  const std::string model = finished->Path(Item::kModel);
  std::string note = fmt::format("Taking the latest finished run: {}", Printable(model));
  if (finished->number < latest.number && before == INT_MAX) {
    note += fmt::format(". {} has not finished", Printable(latest.Path()));
  }
  return {model, note};
}

}  // namespace shardline::run
