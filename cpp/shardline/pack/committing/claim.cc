#include "shardline/pack/committing/claim.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <utility>

#include "shardline/base/json/json.h"
#include "shardline/options/option_list.h"
#include "shardline/pack/committing/journal.h"
#include "shardline/pack/committing/shard_files.h"
#include "shardline/storage/local/local.h"
#include "shardline/storage/objects.h"
#include "shardline/storage/paths/path.h"

namespace shardline::pack {
namespace {

// The first file in the folder that a file browser or a killed run did not leave.
std::optional<std::string> FirstFile(storage::Storage& storage, const std::string& folder) {
  const auto listing = storage.List({.prefix = storage::AsFolder(folder)});
  while (const auto page = listing->Next()) {
    if (!page->oddities.empty()) return page->oddities.front().path;
    for (const storage::ObjectInfo& object : page->objects) {
      const std::string_view name = storage::NameOf(object.path);
      const bool litter = name == ".DS_Store" || name == "Thumbs.db" || name == "desktop.ini" ||
                          name.starts_with(storage::kScratchPrefix);
      if (!litter) return object.path;
    }
  }
  return std::nullopt;
}

void AddOptionChanges(const Json& before, const Json& now, std::vector<std::string>& changes) {
  const auto show = [](const Json& value) {
    if (value.is_null() || value == Json("")) return std::string("not given");
    return Printable(value.is_string() ? value.get<std::string>() : CompactJson(value));
  };
  for (const auto& item : now.items()) {
    const Json old = before.value(item.key(), Json());
    if (old == item.value()) continue;
    const std::string flag = item.key() == "source" ? "the source" : options::FlagOf(item.key());
    changes.push_back(fmt::format("{} was {} and is now {}", flag, show(old), show(item.value())));
  }
}

Error Conflict(const Plan& saved, const Plan& plan, bool finished,
               const InputDifferences& differences) {
  std::vector<std::string> changes;
  AddOptionChanges(EveryContentOption(saved.options), EveryContentOption(plan.options), changes);
  AddOptionChanges(source::OptionsToJson(saved.options.source),
                   source::OptionsToJson(plan.options.source), changes);
  const bool same_options = changes.empty();
  if (saved.classes != plan.classes) changes.emplace_back("the classes or their order changed");
  if (saved.Inputs() != plan.Inputs()) {
    changes.push_back(fmt::format("the source had {} and now has {}",
                                  Counted(saved.Inputs(), "image"), FormatCount(plan.Inputs())));
  }
  if (same_options && finished && differences) {
    if (std::string files = differences(saved); !files.empty()) changes.push_back(std::move(files));
  }
  if (changes.empty()) changes.emplace_back("the source's files, labels or splits changed");
  return {ErrorKind::kData,
          "{} holds {} with other inputs or options: {}. Pack to a new folder, or add --overwrite "
          "to replace it",
          Printable(plan.options.dataset),
          finished ? "a dataset packed" : "an unfinished or running pack",
          fmt::format("{}", fmt::join(changes, "; "))};
}

// Only the files that a pack with these shards writes.
Intent Overwrite(storage::Storage& storage, const Plan& plan,
                 const dataset::PerSplit<std::uint32_t>& shards) {
  const Contents contents = ListContents(storage, plan.options.dataset);
  Intent intent{.replaced = shards};
  for (const auto file : {dataset::kManifestFile, dataset::kTfdsInfoFile, dataset::kTfdsLabelsFile,
                          dataset::kTfdsFeaturesFile, dataset::kRejectedFile, dataset::kPlanFile}) {
    AddDeletes(intent, contents, {std::string(file)});
  }
  for (const dataset::ShardId& shard : dataset::AllShards(shards)) {
    AddDeletes(intent, contents, shard.Files());
  }
  return intent;
}

bool IsTransient(const Rejection& rejection) {
  return rejection.reason == kChangedReason || rejection.reason == kUnreadableReason;
}

// Drops the shards of other builds, and those that lack a file which may be readable now. Only a
// pack that is starting does so: to its tasks, a twin's finished shard is as good as their own.
Intent Resume(storage::Storage& storage, const Plan& plan) {
  const Contents contents = ListContents(storage, plan.options.dataset);
  std::vector<dataset::ShardId> written = dataset::AllShards(plan.shards);
  std::erase_if(written,
                [&](const auto& shard) { return !contents.contains(shard.ReceiptFile()); });
  const std::string build = Build();
  Intent intent;
  ReadReceipts(storage, plan, written, [&](const dataset::ShardId& shard, const std::string& text) {
    const std::optional<Receipt> receipt = UsableReceipt(text, shard, plan, build);
    const auto may_pass_now = [&](const Rejection& rejection) {
      return IsTransient(rejection) || MayBeReadNow(rejection, receipt->build);
    };
    if (receipt && std::ranges::none_of(receipt->rejections, may_pass_now)) return;
    AddDeletes(intent, contents, shard.Files());
  });
  return intent;
}

// The dataset's shard counts, when the folder has a manifest of ours but has lost its sources/.
std::optional<dataset::PerSplit<std::uint32_t>> ShardsInManifest(storage::Storage& storage,
                                                                 const Plan& plan) {
  try {
    const dataset::Dataset found = dataset::Open(storage, plan.options.dataset);
    dataset::PerSplit<std::uint32_t> shards;
    for (const auto split : dataset::kSplits) {
      shards[split] = found.manifest.splits[split].shards.size();
    }
    return shards;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kData && error.kind() != ErrorKind::kNotFound) throw;
    return std::nullopt;
  }
}

Intent OverwriteWithoutPlan(storage::Storage& storage, const Plan& plan, const std::string& file,
                            bool overwrite) {
  const auto shards = ShardsInManifest(storage, plan);
  if (!shards) {
    throw Error(ErrorKind::kData,
                "{} is not empty and is not a Shardline dataset: it holds {}. Pack to a new or "
                "empty folder",
                Printable(plan.options.dataset), Printable(file));
  }
  if (!overwrite) {
    throw Error(ErrorKind::kData,
                "{} holds a dataset without its {}, so its inputs are unknown. Pack to a new "
                "folder, or add --overwrite to replace it",
                Printable(plan.options.dataset), dataset::kPlanFile);
  }
  return Overwrite(storage, plan, *shards);
}

dataset::Dataset OpenFinished(storage::Storage& storage, const Plan& plan) {
  dataset::Dataset finished = dataset::Open(storage, plan.options.dataset);
  std::map<std::string, std::uint64_t> sizes;
  storage::ForEachObject(storage, {.prefix = plan.PathOf(""), .recursive = false},
                         [&](storage::ObjectInfo&& object) { sizes[object.path] = object.size; });
  for (const dataset::SplitInfo& split : finished.manifest.splits.values) {
    for (const dataset::ShardInfo& shard : split.shards) {
      const std::string file = shard.id.RecordsFile();
      const auto found = sizes.find(plan.PathOf(file));
      if (found == sizes.end()) throw finished.Damage(file, 0, "the file is missing");
      if (found->second == shard.size) continue;
      throw finished.Damage(file, std::min(found->second, shard.size), "the file's size is wrong");
    }
  }
  return finished;
}

// The shards beside a finished dataset that a slower pack published, and died before withdrawing.
Intent DeleteStrays(storage::Storage& storage, const Plan& plan, const dataset::Manifest& manifest,
                    const std::vector<Intent>& history) {
  const Contents contents = ListContents(storage, plan.options.dataset);
  Intent intent;
  AddReplacedShards(intent, contents, plan, history);
  AddLeftOutShards(intent, contents, plan, manifest);
  return intent;
}

std::optional<dataset::Dataset> Claim(storage::Storage& storage, const Plan& plan,
                                      const InputDifferences& differences, const std::string& job) {
  const std::string& folder = plan.options.dataset;
  if (storage::Scheme(folder).empty() && storage.Stat(folder)) {
    throw Error(ErrorKind::kData, "{} is a file. A dataset needs a folder", Printable(folder));
  }
  Journal journal(storage, folder);
  std::optional<dataset::Dataset> finished;
  bool joins = false;
  journal.Transact([&](const Journal::State& state) -> Intent {
    // Two commits back, as the job may have made one.
    const bool repeat =
        !job.empty() && std::ranges::count(journal.History(state, 2), job, &Intent::job) > 0;
    const bool overwrite = plan.options.overwrite && !repeat;
    // In this order, the files of a pack that starts meanwhile are never seen without their plan.
    const std::optional<std::string> file = FirstFile(storage, folder);
    const std::optional<Plan> saved = ReadSavedPlan(storage, folder);
    const bool same = saved && saved->fingerprint == plan.fingerprint;
    joins = same && !state.manifest;
    finished.reset();

    Intent intent;
    if (joins) {
      if (!repeat) intent = Resume(storage, plan);
    } else if (same && !overwrite) {
      finished = OpenFinished(storage, plan);
      // As far back as the commit looked, which is now one of the three.
      intent = DeleteStrays(storage, plan, finished->manifest, journal.History(state, 3));
    } else if (saved) {
      if (!overwrite && !plan.options.replaces_stale) {
        throw Conflict(*saved, plan, state.manifest.has_value(), differences);
      }
      intent = Overwrite(storage, plan, saved->shards);
    } else if (file && (state.manifest || state.entries == 0)) {
      intent = OverwriteWithoutPlan(storage, plan, *file, overwrite);
    }
    if (!repeat && !finished) intent.job = job;
    return intent;
  });
  if (finished || joins) return finished;

  if (!storage::TryWriteObject(storage, plan.PathOf(dataset::kPlanFile), FormatPlan(plan))) {
    RequireClaim(storage, plan);
  }
  return std::nullopt;
}

}  // namespace

Report Begin(storage::Storage& storage, Plan plan, const InputDifferences& differences,
             const std::string& job) {
  Report report{.plan = std::move(plan)};
  if (report.plan.options.dry_run) return report;
  report.dataset = Claim(storage, report.plan, differences, job);
  report.up_to_date = report.dataset.has_value();
  return report;
}

void RequireClaim(storage::Storage& storage, const Plan& plan) {
  const std::optional<std::string> saved = ReadSavedFingerprint(storage, plan.options.dataset);
  if (saved == plan.fingerprint) return;
  throw Error(ErrorKind::kData, "another pack, with {}, has taken over {}. Pack to a new folder",
              saved ? "other inputs or options" : "--overwrite", Printable(plan.options.dataset));
}

}  // namespace shardline::pack
