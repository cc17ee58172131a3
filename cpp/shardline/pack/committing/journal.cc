#include "shardline/pack/committing/journal.h"

#include <algorithm>
#include <array>
#include <climits>
#include <utility>

#include "shardline/base/json/json.h"
#include "shardline/base/threads/thread_pool.h"
#include "shardline/dataset/format/layout.h"
#include "shardline/storage/objects.h"
#include "shardline/storage/paths/path.h"

namespace shardline::pack {
namespace {

constexpr std::string_view kJournalFolder = "sources/journal/";

std::string FormatIntent(const Intent& intent) {
  if (intent.empty()) return "{}\n";
  return CompactJson({{"deletes", NamedValuesToJson(intent.deletes)},
                      {"manifest", intent.manifest},
                      {"job", intent.job},
                      {"replaced", intent.replaced.values}}) +
         "\n";
}

// An entry is published whole, so only outside harm can spoil one. It then asks for nothing.
Intent ParseIntent(std::string_view text) {
  try {
    return ReadJson(text, "an entry", [](const Json& json) {
      if (json.empty()) return Intent();
      Intent intent{NamedValuesFromJson<std::string>(json.at("deletes")), json.at("manifest"),
                    json.at("job")};
      json.at("replaced").get_to(intent.replaced.values);
      std::erase_if(intent.deletes,
                    [](const auto& file) { return file.first.find("..") != std::string::npos; });
      return intent;
    });
  } catch (const Error&) {
    return {};
  }
}

bool DeletesManifest(const Intent& intent) {
  return intent.deletes.contains(std::string(dataset::kManifestFile));
}

}  // namespace

Contents ListContents(storage::Storage& storage, const std::string& folder) {
  const std::string prefix = storage::AsFolder(folder);
  Contents contents;
  const auto listing = storage.List({.prefix = prefix});
  while (const auto page = listing->Next()) {
    for (const auto& object : page->objects) contents[object.path.substr(prefix.size())] = object;
    for (const auto& odd : page->oddities) contents[odd.path.substr(prefix.size())] = {odd.path};
  }
  return contents;
}

void AddDeletes(Intent& intent, const Contents& contents, const std::vector<std::string>& files) {
  for (const std::string& file : files) {
    const auto found = contents.find(file);
    if (found != contents.end()) intent.deletes[file] = found->second.version;
  }
}

Journal::Journal(storage::Storage& storage, std::string folder)
    : storage_(storage), folder_(std::move(folder)) {}

void Journal::Transact(const std::function<Intent(const State&)>& decide) {
  while (true) {
    const State state = Settle();
    Intent intent;
    try {
      intent = decide(state);
    } catch (const Error& error) {
      if (MayExplain(error, state.entries)) continue;
      throw;
    }
    if (intent.empty()) {
      if (!MovedFrom(state.entries)) return;
    } else if (Append(state.entries + 1, intent)) {
      Settle();
      return;
    }
  }
}

std::vector<Intent> Journal::History(const State& state, int commits) const {
  std::vector<Intent> intents;
  for (std::uint64_t number = state.entries; number > 0 && commits > 0; --number) {
    Intent intent = ReadEntry(number);
    if (!intent.manifest.empty()) --commits;
    if (!intent.empty()) intents.push_back(std::move(intent));
  }
  return intents;
}

bool Journal::MovedFrom(std::uint64_t entries) const {
  return storage_.Stat(EntryPath(entries + 1)).has_value();
}

bool Journal::MayExplain(const Error& error, std::uint64_t entries) const {
  using enum ErrorKind;
  return std::ranges::count(std::array{kData, kNotFound, kChanged, kTransient, kIo}, error.kind()) >
             0 &&
         MovedFrom(entries);
}

Journal::State Journal::Settle() {
  const std::string manifest = PathOf(dataset::kManifestFile);
  while (true) {
    const std::uint64_t known = settled_;
    State state{.entries = CountEntries(known)};
    if (const Intent last = state.entries > known ? ReadEntry(state.entries) : Intent();
        !last.empty()) {
      try {
        Append(state.entries + 1, CarryOut(last));
      } catch (const Error& error) {
        if (!MayExplain(error, state.entries)) throw;
      }
      continue;
    }
    settled_ = state.entries;

    // The version first: if the text is a successor's, the journal has moved and we append nothing.
    const std::optional<storage::ObjectInfo> object = storage_.Stat(manifest);
    if (object) state.manifest = storage::ReadIfPresent(storage_, manifest);
    if (!state.manifest || !CameLate(state)) return state;
    Append(state.entries + 1, {{{std::string(dataset::kManifestFile), object->version}}});
  }
}

std::uint64_t Journal::CountEntries(std::uint64_t known) const {
  if (known == 0) {
    const std::string prefix = PathOf(kJournalFolder);
    storage::ForEachObject(storage_, {.prefix = prefix}, [&](storage::ObjectInfo&& object) {
      const std::string_view name = storage::NameOf(object.path);
      known = std::max(known, ParseUnsigned(name.substr(0, name.find('.'))).value_or(0));
    });
  }
  while (MovedFrom(known)) ++known;
  return known;
}

// Returns what is left to do.
Intent Journal::CarryOut(const Intent& intent) {
  // Without its manifest a dataset is visibly gone, and with its plan the folder is visibly ours.
  std::vector<std::pair<std::string, std::string>> middle;
  for (const auto& each : intent.deletes) {
    const bool at_an_end = each.first == dataset::kManifestFile || each.first == dataset::kPlanFile;
    if (!at_an_end) middle.emplace_back(each);
  }
  const auto delete_if_named = [&](std::string_view file) {
    const auto found = intent.deletes.find(std::string(file));
    if (found != intent.deletes.end()) storage_.DeleteVersion(PathOf(file), found->second);
  };
  constexpr std::size_t kDeletesPerThread = 32;
  constexpr std::size_t kMostDeleters = 32;
  delete_if_named(dataset::kManifestFile);
  ParallelFor(
      middle.size(),
      static_cast<int>(std::min(middle.size() / kDeletesPerThread + 1, kMostDeleters)),
      [&](std::size_t i) { storage_.DeleteVersion(PathOf(middle[i].first), middle[i].second); });
  delete_if_named(dataset::kPlanFile);

  if (intent.manifest.empty()) return {};
  const std::string path = PathOf(dataset::kManifestFile);
  if (storage::TryWriteObject(storage_, path, intent.manifest)) return {};
  // An overwritten pack's manifest is in the way, unless the journal has moved on without us.
  const std::string version = storage_.Stat(path).value_or(storage::ObjectInfo()).version;
  return {{{std::string(dataset::kManifestFile), version}}, intent.manifest};
}

// Whether the manifest is that of a commit which has been overwritten since.
bool Journal::CameLate(const State& state) const {
  const bool overwritten = std::ranges::any_of(History(state, 1), [](const Intent& intent) {
    return intent.manifest.empty() && DeletesManifest(intent);
  });
  return overwritten &&
         std::ranges::count(History(state, INT_MAX), *state.manifest, &Intent::manifest) > 0;
}

std::string Journal::PathOf(std::string_view file) const { return storage::Join(folder_, file); }

std::string Journal::EntryPath(std::uint64_t number) const {
  return PathOf(fmt::format("{}{:06}.json", kJournalFolder, number));
}

Intent Journal::ReadEntry(std::uint64_t number) const {
  return ParseIntent(storage::ReadIfPresent(storage_, EntryPath(number)).value_or("{}"));
}

// False if another entry has the number.
bool Journal::Append(std::uint64_t number, const Intent& intent) {
  return storage::TryWriteObject(storage_, EntryPath(number), FormatIntent(intent));
}

}  // namespace shardline::pack
