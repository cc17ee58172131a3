#include "shardline/run/acceptance.h"

#include <algorithm>
#include <array>
#include <filesystem>

#include "shardline/base/error.h"
#include "shardline/base/json/json.h"
#include "shardline/storage/mirror.h"
#include "shardline/storage/objects.h"
#include "shardline/storage/paths/path.h"

namespace shardline::run {
namespace {

// In the order of copying, after the model and the dataset.
constexpr std::array kPublishedFiles = {Item::kSearch,     Item::kOptions, Item::kDatasetNote,
                                        Item::kComparison, Item::kSpeed,   Item::kReport,
                                        Item::kAuditPage,  Item::kAudit,   Item::kMetrics};
// What only the first run has in OUTPUT itself.
constexpr std::array kOwnFiles = {Item::kKeptOptions, Item::kCloudJob, Item::kSuperseded,
                                  Item::kScores,      Item::kDecision, Item::kUndecided};
constexpr std::array kOwnFolders = {Item::kLogs, Item::kBest, Item::kCheckpoints};

// accepted-run.json.
struct Pointer {
  int run = 0;   // 0 for none.
  int next = 0;  // The one that is being copied, if any is.

  bool operator==(const Pointer&) const = default;
};

std::optional<Pointer> ReadPointer(storage::Storage& storage, const Folder& top) {
  const std::string path = top.Path(Item::kAccepted);
  const std::optional<std::string> text = storage::ReadIfPresent(storage, path);
  if (!text) return std::nullopt;
  return ReadJson(*text, Printable(path),
                  [](const Json& json) { return Pointer{json.at("run"), json.value("next", 0)}; });
}

void WritePointer(storage::Storage& storage, const Folder& top, Pointer pointer) {
  Json json = {{"run", pointer.run}};
  if (pointer.next > 0) json["next"] = pointer.next;
  storage::ReplaceObject(storage, top.Path(Item::kAccepted), PrettyJson(json));
}

Folder RunNumbered(const Folder& top, int number) { return {top.output, number, true}; }

bool HasFinished(storage::Storage& storage, const Folder& run) {
  return run.Has(storage, Item::kMetrics) &&
         storage.Stat(ModelFolder{run.Path(Item::kModel)}.Graph());
}

bool AreAlike(storage::Storage& storage, const std::string& one, const std::string& other) {
  return storage::ReadIfPresent(storage, one) == storage::ReadIfPresent(storage, other);
}

bool HaveOneModel(storage::Storage& storage, const Folder& one, const Folder& other) {
  const ModelFolder first{one.Path(Item::kModel)};
  const ModelFolder second{other.Path(Item::kModel)};
  return AreAlike(storage, first.Graph(), second.Graph()) &&
         AreAlike(storage, first.Index(), second.Index());
}

void MirrorFile(storage::Storage& storage, const Folder& from, const Folder& to, Item file) {
  from.Has(storage, file) ? storage.Copy(from.Path(file), to.Path(file))
                          : storage.Delete(to.Path(file));
}

// Gives `owner` whatever it lacks of its copy in OUTPUT, such as a file that the user put there.
void PutBack(storage::Storage& storage, const Folder& top, const Folder& owner) {
  const auto put_back = [&](Item file) {
    if (!owner.Has(storage, file)) MirrorFile(storage, top, owner, file);
  };
  storage::CopyMissing(storage, top.Path(Item::kDataset), owner.Path(Item::kDataset),
                       dataset::kManifestFile);
  storage::CopyMissing(storage, top.Path(Item::kModel), owner.Path(Item::kModel),
                       ModelFolder::kGraph);
  put_back(Item::kTrainedOn);
  std::ranges::for_each(kPublishedFiles, put_back);
}

void MoveFirstRun(storage::Storage& storage, const Folder& top) {
  const Folder first = RunNumbered(top, 1);
  if (first.Has(storage, Item::kOptions) &&
      !AreAlike(storage, first.Path(Item::kOptions), top.Path(Item::kOptions))) {
    throw Error(ErrorKind::kUsage,
                "{} is in the way of the first run, which moves there. Rename it",
                Printable(first.Path()));
  }
  for (const Item folder : kOwnFolders) {
    for (const std::string& name : top.OwnNamesIn(storage, folder)) {
      storage.Copy(storage::Join(top.Path(folder), name), storage::Join(first.Path(folder), name));
    }
  }
  for (const Item file : kOwnFiles) MirrorFile(storage, top, first, file);
  PutBack(storage, top, first);
}

// What is left of the first run in OUTPUT itself, once it has moved.
void DeleteFirstRun(storage::Storage& storage, const Folder& top) {
  for (const Item folder : kOwnFolders) {
    for (const std::string& name : top.OwnNamesIn(storage, folder)) {
      const std::string path = storage::Join(top.Path(folder), name);
      const std::string moved = storage::Join(RunNumbered(top, 1).Path(folder), name);
      if (storage.Stat(moved)) storage.Delete(path);
    }
    std::error_code ignored;  // A bucket has no folders.
    if (std::filesystem::is_empty(top.Path(folder), ignored)) {
      std::filesystem::remove(top.Path(folder), ignored);
    }
  }
  for (const Item file : kOwnFiles) storage.Delete(top.Path(file));
}

void Publish(storage::Storage& storage, const Folder& top, Pointer pointer) {
  while (true) {
    WritePointer(storage, top, pointer);
    const Folder run = RunNumbered(top, pointer.next);
    storage::Mirror(storage, run.Path(Item::kModel), top.Path(Item::kModel), ModelFolder::kGraph);
    MirrorFile(storage, run, top, Item::kTrainedOn);
    for (const Item file : kPublishedFiles) MirrorFile(storage, run, top, file);
    storage::Mirror(storage, run.Path(Item::kDataset), top.Path(Item::kDataset),
                    dataset::kManifestFile);
    DeleteFirstRun(storage, top);
    const Pointer now = ReadPointer(storage, top).value_or(pointer);
    if (now == pointer) return WritePointer(storage, top, {pointer.next});
    // Another process has accepted a run meanwhile, and we may have written over its copies.
    pointer = {now.run, now.next > 0 ? now.next : now.run};
  }
}

bool WasAccepted(storage::Storage& storage, const Folder& run) {
  const std::string path = run.Path(Item::kDecision);
  return ReadJson(storage.Read({path}).get(), Printable(path),
                  [](const Json& json) { return json.at("accepted").get<bool>(); });
}

std::optional<int> AcceptedNumber(storage::Storage& storage, const Folder& top) {
  if (const std::optional<Pointer> pointer = ReadPointer(storage, top)) {
    const bool has_switched =
        pointer->next > 0 && HaveOneModel(storage, top, RunNumbered(top, pointer->next));
    const int number = has_switched ? pointer->next : pointer->run;
    return number > 0 ? std::optional(number) : std::nullopt;
  }
  // Releases that made no decisions took the latest.
  for (const Folder& run : RunsIn(storage, top.output)) {
    const bool awaits_copying = run.number > 1 && run.Has(storage, Item::kDecision);
    if (!awaits_copying && run.Has(storage, Item::kMetrics)) return run.number;
  }
  return std::nullopt;
}

}  // namespace

std::optional<Folder> AcceptedRun(storage::Storage& storage, const std::string& output) {
  const Folder top{output};
  const std::optional<int> number = AcceptedNumber(storage, top);
  if (!number) return std::nullopt;
  const Folder run{output, *number, top.Has(storage, Item::kAccepted)};
  return run.first_has_moved && !HasFinished(storage, run) ? top : run;
}

void Accept(storage::Storage& storage, const Folder& run) {
  const Folder top{run.output};
  const std::optional<Pointer> pointer = ReadPointer(storage, top);
  if (!HasFinished(storage, {run.output, run.number, pointer.has_value()})) {
    throw Error(ErrorKind::kData,
                "{} holds no finished run. Name one such as OUTPUT/run-0002, or repeat its command",
                Printable(run.Path()));
  }
  if (!pointer && RunsIn(storage, top.output).size() == 1) return;
  const int before = AcceptedNumber(storage, top).value_or(0);
  if (!pointer || pointer->next == 0) top.RequireOwnFiles(storage);
  if (!pointer) {
    MoveFirstRun(storage, top);
  } else if (pointer->next == 0) {
    PutBack(storage, top, RunNumbered(top, pointer->run));
  }
  Publish(storage, top, {before, run.number});
}

void FinishAccepting(storage::Storage& storage, const std::string& output) {
  const std::optional<Pointer> pointer = ReadPointer(storage, {output});
  if (pointer && pointer->next > 0) Publish(storage, {output}, *pointer);
}

bool Settle(storage::Storage& storage, const Folder& run) {
  const Folder top{run.output};
  const bool is_undecided = run.Has(storage, Item::kUndecided);
  if (is_undecided && WasAccepted(storage, run)) {
    Accept(storage, run);
  } else if (top.Has(storage, Item::kAccepted)) {
    FinishAccepting(storage, top.output);
  } else if (const auto former = AcceptedRun(storage, top.output)) {
    if (former->number > 1) Accept(storage, *former);
  }
  if (is_undecided) storage.Delete(run.Path(Item::kUndecided));
  if (AcceptedNumber(storage, top) != run.number) return false;
  for (const Item late : {Item::kAuditPage, Item::kAudit}) {
    if (run.Has(storage, late) && !top.Has(storage, late)) MirrorFile(storage, run, top, late);
  }
  return true;
}

Folder LatestRun(storage::Storage& storage, const std::string& output) {
  const Folder latest = RunsIn(storage, output).front();
  // No other run gets the number of the accepted one, even if its folder is gone.
  const int accepted = latest.first_has_moved ? AcceptedNumber(storage, {output}).value_or(0) : 0;
  return accepted > latest.number ? latest.Numbered(accepted + 1) : latest;
}

Folder ChooseRun(storage::Storage& storage, const Folder& latest,
                 const std::optional<pack::Plan>& listed, bool starts_afresh) {
  if (starts_afresh && latest.Path() != latest.output &&
      AcceptedNumber(storage, {latest.output}) == latest.number) {
    return latest.Next();
  }
  if (const std::optional<pack::Plan> saved = latest.SavedPlan(storage); saved && listed) {
    return saved->fingerprint == listed->fingerprint ? latest : latest.Next();
  }
  if (starts_afresh) return latest;
  latest.RequireOurs(storage);
  // A model whose dataset was deleted is an earlier run too.
  return latest.Has(storage, Item::kMetrics) ? latest.Next() : latest;
}

NamedModel ModelNamedBy(storage::Storage& storage, const std::string& output,
                        const std::string& writing) {
  const std::string path = storage::Canonical(output);
  Folder run = FolderAt(path);
  if (run.first_has_moved && !run.Has(storage, Item::kMetrics)) run.first_has_moved = false;
  const std::vector<Folder> runs = RunsIn(storage, path);
  std::optional<Folder> chosen = runs.size() > 1 ? AcceptedRun(storage, path) : std::nullopt;
  if (!chosen) {
    const ModelFolder model{run.Path(Item::kModel)};
    return {storage.Stat(model.Card()) ? model : ModelFolder{path}};
  }
  if (const Folder next = FolderAt(writing); next.output == path && chosen->number >= next.number) {
    const auto earlier = std::ranges::find_if(runs, [&](const Folder& each) {
      return each.number < next.number && each.Has(storage, Item::kMetrics);
    });
    if (earlier != runs.end()) chosen = *earlier;
  }
  const std::string model = chosen->Path(Item::kModel);
  std::string note = fmt::format("Taking the accepted run: {}", Printable(model));
  if (chosen->number < runs.front().number && writing.empty()) {
    note += fmt::format(
        ". {} {}", Printable(runs.front().Path()),
        runs.front().Has(storage, Item::kMetrics) ? "is not accepted" : "has not finished");
  }
  return {{model}, note};
}

}  // namespace shardline::run
