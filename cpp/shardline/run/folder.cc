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
    {"search", "search.json"},
    {"options", "options.json", R"("eval_crop")"},
    {"trained_on", "trained-on.bin"},
    {"features", "features"},
    {"logs", "logs"},
    {"best", "best"},
    {"checkpoints", "checkpoints"},
    {"scores", "scores.json", R"("per_class")"},
    {"model", "model"},
    {"dataset_note", "dataset.json", R"("fingerprint")"},
    {"comparison", "comparison.json", R"("worse")"},
    {"decision", "decision.json", R"("accepted")"},
    {"speed", "speed.json", R"("input_wait")"},
    {"report", "report.html", "<h2>Worst mistakes"},
    {"undecided", ".undecided"},
    {"metrics", "metrics.json", R"("per_class")"},
    {"audit_page", "run-audit.html"},
    {"audit", "run-audit.json"},
    {"accepted", "accepted-run.json"},
    {"serving", "serving"},
}};

bool HasAnyUnder(storage::Storage& storage, const std::string& prefix) {
  bool found = false;
  storage::ForEachObject(storage, {.prefix = prefix}, [&](storage::ObjectInfo&&) { found = true; });
  return found;
}

// `folder` ends in a slash.
std::optional<Folder> NumberedRunAt(const std::string& output, std::string_view folder) {
  const std::string_view name = storage::NameOf(folder.substr(0, folder.size() - 1));
  if (!name.starts_with(kRunPrefix)) return std::nullopt;
  const std::uint64_t number = ParseUnsigned(name.substr(kRunPrefix.size())).value_or(0);
  const Folder run{output, static_cast<int>(std::min(number, kMostRuns)), number == 1};
  return number > 0 && storage::AsFolder(run.Path()) == folder ? std::optional(run) : std::nullopt;
}

}  // namespace

Json Layout() {
  Json layout = Json::object();
  for (const Entry& entry : kEntries) layout[std::string(entry.key)] = entry.name;
  return layout;
}

std::string Folder::Path() const {
  if (number == 1 && !first_has_moved) return output;
  return storage::Join(output, fmt::format("{}{:04}", kRunPrefix, number));
}

std::string Folder::Path(Item item) const {
  return storage::Join(Path(), kEntries.at(static_cast<std::size_t>(item)).name);
}

std::string Folder::Features() const { return Folder{output}.Path(Item::kFeatures); }

bool Folder::Has(storage::Storage& storage, Item file) const {
  return storage.Stat(Path(file)).has_value();
}

bool Folder::HasCheckpoints(storage::Storage& storage) const {
  return HasAnyUnder(storage, Path(Item::kCheckpoints) + "/step-0");
}

bool Folder::IsPacked(storage::Storage& storage) const {
  return storage.Stat(storage::Join(Path(Item::kDataset), dataset::kManifestFile)).has_value();
}

std::vector<std::string> Folder::OwnNamesIn(storage::Storage& storage, Item folder) const {
  const std::string prefix = storage::AsFolder(Path(folder));
  std::vector<std::string> names;
  storage::ForEachObject(storage, {.prefix = prefix}, [&](storage::ObjectInfo&& object) {
    std::string name = object.path.substr(prefix.size());
    const bool is_state =
        (name.starts_with("step-") || name.starts_with("epoch-")) && name.ends_with(".npz");
    if (is_state || name.ends_with(".shardline")) names.push_back(std::move(name));
  });
  return names;
}

std::optional<pack::Plan> Folder::SavedPlan(storage::Storage& storage) const {
  return pack::ReadSavedPlan(storage, Path(Item::kDataset));
}

void Folder::RequireOurs(storage::Storage& storage) const {
  if (Has(storage, Item::kAccepted)) {
    throw Error(
        ErrorKind::kUsage,
        "{} holds a series of runs. Add one with `shardline run`, or train in another folder",
        Printable(Path()));
  }
  RequireOwnFiles(storage);
}

void Folder::RequireOwnFiles(storage::Storage& storage) const {
  const auto refuse = [&](const std::string& path) {
    throw Error(ErrorKind::kUsage,
                "{} is in the way, and no run in this OUTPUT wrote it. Move it, or choose another "
                "OUTPUT",
                Printable(path));
  };
  const bool has_begun = Has(storage, Item::kOptions) || HasCheckpoints(storage);
  for (const Entry& entry : kEntries) {
    if (entry.mark.empty()) continue;
    const std::string path = storage::Join(Path(), entry.name);
    const std::optional<std::string> text = storage::ReadIfPresent(storage, path);
    if (text && (!has_begun || text->find(entry.mark) == std::string::npos)) refuse(path);
  }
  const auto search = storage::ReadIfPresent(storage, Path(Item::kSearch));
  if (search && search->find(R"("trials")") == std::string::npos) refuse(Path(Item::kSearch));
  // Our export writes the card before the graph.
  const ModelFolder model{Path(Item::kModel)};
  const bool lacks_card = storage.Stat(model.Graph()) && !storage.Stat(model.Card());
  if (lacks_card || (!has_begun && HasAnyUnder(storage, model.path + "/"))) refuse(model.path);
}

std::string Folder::DatasetToReuse(storage::Storage& storage) const {
  if (number == 1) return "";
  for (const Folder& run : RunsIn(storage, output)) {
    if (run.number < number && run.IsPacked(storage)) return run.Path(Item::kDataset);
  }
  return "";
}

Folder FolderAt(const std::string& path) {
  if (!storage::NameOf(path).starts_with(kRunPrefix)) return {path};
  const std::string output = storage::Canonical(std::string(storage::FolderOf(path)));
  return NumberedRunAt(output, storage::AsFolder(path)).value_or(Folder{path});
}

std::vector<Folder> RunsIn(storage::Storage& storage, const std::string& output) {
  const Folder first{output, 1, Folder{output}.Has(storage, Item::kAccepted)};
  std::vector<Folder> runs = {first};
  const auto listing =
      storage.List({.prefix = storage::Join(output, kRunPrefix), .recursive = false});
  while (const auto page = listing->Next()) {
    for (const std::string_view folder : page->folders) {
      const std::optional<Folder> run = NumberedRunAt(output, folder);
      if (run && run->number > 1) runs.push_back(first.Numbered(run->number));
    }
  }
  std::ranges::sort(runs, std::greater(), &Folder::number);
  return runs;
}

std::string ModelFolder::Graph() const { return storage::Join(path, kGraph); }

std::string ModelFolder::Index() const { return storage::Join(path, "variables/variables.index"); }

std::string ModelFolder::Card() const { return storage::Join(path, "assets.extra/shardline.json"); }

}  // namespace shardline::run
