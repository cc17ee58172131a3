#include "shardline/commands/kept_options.h"

#include <fmt/format.h>

#include <algorithm>

#include "shardline/base/error.h"
#include "shardline/source/selection/exclusions.h"
#include "shardline/storage/objects.h"
#include "shardline/storage/paths/path.h"

namespace shardline::commands {
namespace {

// Those that decide which images there are, and their labels, splits and colours.
std::vector<std::string> KeysToKeep() {
  std::vector<std::string> keys = {"classes", "split", "stratify",  "seed",
                                   "range",   "bands", "background"};
  source::Options fields;
  const options::OptionList list = options::ListOf(fields);
  for (const options::Option& option : list.all()) {
    // --as-read answers one week's doubt, and would silence the next.
    if (!option.positional && option.key != "as_read") keys.push_back(option.key);
  }
  return keys;
}

Json OptionsToKeep(const pack::Options& options) {
  const Json all = pack::OptionsToJson(options);
  const Json defaults = pack::OptionsToJson({});
  Json kept = Json::object();
  for (const std::string& key : KeysToKeep()) {
    if (all.contains(key) && all[key] != defaults.value(key, Json())) kept[key] = all[key];
  }
  return kept;
}

// A dataset's plan has its options. This file outlasts the dataset, and also records a change
// that gave the same dataset.
std::string KeptFile(const run::Folder& folder) { return folder.Path(run::Item::kKeptOptions); }

// Null if the run has left no trace of them.
Json OptionsOfRun(storage::Storage& storage, const run::Folder& folder) {
  const std::optional<pack::Plan> plan = folder.SavedPlan(storage);
  Json kept = plan ? OptionsToKeep(plan->options) : Json();
  if (const auto text = storage::ReadIfPresent(storage, KeptFile(folder))) {
    ReadJson(*text, Printable(KeptFile(folder)), [&](const Json& json) {
      const std::string fingerprint = json.at("fingerprint");
      if (!plan || plan->fingerprint == fingerprint) kept = json.at("options");
    });
  }
  return kept;
}

void SaveKeptFile(storage::Storage& storage, const run::Folder& folder,
                  const pack::Options& options) {
  const std::optional<pack::Plan> plan = folder.SavedPlan(storage);
  if (!plan) return;
  const Json kept = OptionsToKeep(options);
  const std::string text = PrettyJson({{"fingerprint", plan->fingerprint}, {"options", kept}});
  const std::optional<std::string> there = storage::ReadIfPresent(storage, KeptFile(folder));
  const bool is_needed =
      there || folder.number > 1 || !kept.empty() || !OptionsToKeep(plan->options).empty();
  if (is_needed && there != text) storage::ReplaceObject(storage, KeptFile(folder), text);
}

// Returns them as they would be typed.
std::string ApplyKept(const Json& kept, PackAndTrain& job) {
  options::OptionList list = options::ListOf(job);
  list.Read(kept, "run");
  std::vector<std::string> flags;
  for (const options::Option& option : list.all()) {
    for (const std::string& value : option.given) {
      flags.push_back(option.Name() + (option.placeholder.empty() ? "" : " " + Printable(value)));
    }
  }
  return fmt::format("{}", fmt::join(flags, ", "));
}

source::NamedImages ImagesNamedBy(storage::Storage& storage, const std::string& key,
                                  const std::string& path, source::Options options) {
  if (path.empty()) return {};
  options.exclude = key == "exclude" ? path : "";
  options.relabel = key == "relabel" ? path : "";
  return key == "exclude" ? source::Exclusions(storage, options).images()
                          : source::Relabelling(storage, options).images();
}

}  // namespace

void KeptOptions::Declare(options::OptionList& list) {
  given_ = &list;
  std::vector<std::string> keys = KeysToKeep();
  keys.emplace_back("all");
  const auto parse = [keys](const std::string& text) {
    std::string key = options::KeyOf(text);
    if (std::ranges::count(keys, key) > 0) return key;
    throw options::BadValue("all, or an option that runs keep, such as exclude or group-by");
  };
  list.Add("forget", forgotten_,
           options::ValueType<std::string>{"OPTION", "str | Sequence[str]", parse},
           "Drop this option, such as exclude, which would be kept from the last run; or all");
}

Outcome KeptOptions::Around(const Context& context, const std::string& output, PackAndTrain& job,
                            const std::function<Outcome()>& work) const {
  storage::Storage& storage = context.storage;
  if (!job.pack.dry_run) run::FinishAccepting(storage, output);
  run::Folder last = run::LatestRun(storage, output);
  Json earlier = OptionsOfRun(storage, last);
  for (int tried = 0; earlier.is_null() && last.number > 1 && tried < 100; ++tried) {
    --last.number;
    earlier = OptionsOfRun(storage, last);
  }
  earlier = StillInForce(earlier.is_null() ? Json::object() : earlier);

  Json kept = Json::object();
  const bool regroups = given_->Given("group_by") || given_->Given("group_by_path");
  for (const auto& [key, value] : earlier.items()) {
    if (key == "ignore") {  // Patterns add up.
      for (const Json& pattern : value) {
        const std::string text = UnescapeBytes(pattern.get<std::string>());
        if (std::ranges::count(job.pack.source.ignore, text) == 0) kept[key].push_back(pattern);
      }
    } else if (!given_->Given(key) && !(regroups && key.starts_with("group_by"))) {
      kept[key] = value;
    }
  }
  if (!kept.empty()) {
    context.progress.Note(fmt::format("Keeping from {}: {}. --forget OPTION drops one",
                                      Printable(last.Path()), ApplyKept(kept, job)));
  }
  RequireNoLostLines(storage, earlier, job.pack.source);
  try {
    Outcome outcome = work();
    const bool packed_here = outcome.job && outcome.job->contains("pack");
    if (packed_here) SaveKeptFile(storage, run::LatestRun(storage, output), job.pack);
    return outcome;
  } catch (const Error& error) {
    if (kept.empty()) throw;
    throw error.With(WaysPast(error, kept));
  }
}

Json KeptOptions::StillInForce(Json earlier) const {
  if (std::ranges::count(forgotten_, "all") > 0) return Json::object();
  for (const std::string& key : forgotten_) earlier.erase(key);
  return earlier;
}

// Another file takes the place of the last one, which must not undo its corrections unnoticed.
void KeptOptions::RequireNoLostLines(storage::Storage& storage, const Json& earlier,
                                     const source::Options& now) const {
  for (const auto& [key, file] : {std::pair("exclude", now.exclude), {"relabel", now.relabel}}) {
    const std::string before = UnescapeBytes(earlier.value(key, ""));
    if (before.empty() || before == file) continue;
    Suggestion way{.outcome = "a run without the earlier file's corrections"};
    Forget(key, way);
    if (!storage.Stat(before)) {
      throw Error(ErrorKind::kData,
                  "the last run had --{} {}, which is gone, so this run's file may lack its lines",
                  key, Printable(before))
          .With({way});
    }
    const source::NamedImages named = ImagesNamedBy(storage, key, file, now);
    for (const auto& [image, line] : ImagesNamedBy(storage, key, before, now)) {
      if (named.contains(image)) continue;
      throw Error(ErrorKind::kData,
                  "the last run had --{} {}, whose line {} names {}, and this run's --{} lacks it. "
                  "Keep all the lines in one file",
                  key, Printable(before), line, Printable(image.first), key)
          .With({way});
    }
  }
}

// Leaving a kept option out of a command does not take it away.
Suggestions KeptOptions::WaysPast(const Error& error, const Json& kept) const {
  Suggestions ways = error.suggestions();
  const bool blames_option =
      ways.empty() && (error.kind() == ErrorKind::kUsage || error.kind() == ErrorKind::kNotFound);
  for (const auto& item : kept.items()) {
    const std::string flag = options::FlagOf(item.key());
    for (Suggestion& way : ways) {
      const auto change = way.options.find(item.key());
      if (change != way.options.end() && change->second.empty()) Forget(item.key(), way);
    }
    if (blames_option && std::string_view(error.what()).find(flag) != std::string_view::npos) {
      if (ways.empty()) ways.push_back({.outcome = "a run that does not keep the last run's"});
      ways.front().outcome += " " + flag;
      Forget(item.key(), ways.front());
    }
  }
  return ways;
}

void KeptOptions::Forget(const std::string& key, Suggestion& way) const {
  std::string& keys =
      way.options.try_emplace("forget", fmt::format("{}", fmt::join(forgotten_, ",")))
          .first->second;
  keys += (keys.empty() ? "" : ",") + options::FlagOf(key).substr(2);
}

}  // namespace shardline::commands
