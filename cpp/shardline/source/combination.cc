#include "shardline/source/combination.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "shardline/base/error.h"
#include "shardline/base/text/text.h"
#include "shardline/base/threads/thread_pool.h"
#include "shardline/source/listing/lister.h"
#include "shardline/source/review/review.h"
#include "shardline/source/text/names.h"
#include "shardline/storage/paths/path.h"

namespace shardline::source {
namespace {

// Thrown to end the listing of a source that has shown a trial enough.
struct ListedEnough : std::exception {};

bool LiesInTestFolder(const Entry& entry) {
  return SplitCalled(FirstFolder(entry.OwnName())) == dataset::Split::kTest;
}

}  // namespace

Suggestions ForSource(std::size_t index, Suggestions ways) {
  for (Suggestion& way : ways) {
    if (auto source = way.options.extract("source")) {
      way.options[KeyOfSource(index)] = source.mapped();
    }
  }
  return ways;
}

Combination::Combination(storage::Storage& storage, const Options& options,
                         const Settings& settings, std::uint64_t id,
                         const std::vector<std::unique_ptr<OpenedSource>>& sources)
    : storage_(storage),
      options_(options),
      settings_(settings),
      sources_(sources),
      facts_(sources.size()),
      join_(options, sources.size() == 1 || options.as_read || !settings.classes.empty() ||
                         std::ranges::none_of(sources, &OpenedSource::has_label_files)),
      finisher_(storage, options, id),
      reviews_(sources.size() > 1 && !settings.trial_rows) {
  for (const auto& source : sources) source_paths_.insert(source->options().source);
  ChoosePrefixes();
  if (settings.progress != nullptr) settings.progress->Begin("Finding the files", 0);
  for (std::size_t index = 0; index < sources.size(); ++index) {
    for (const auto& [kind, driver] : sources[index]->drivers()) {
      if (driver->empty()) continue;
      if (kind->may_lie_in_archives) {
        ListFiles(index, *kind, *driver);
      } else {
        TakeShards(index, *kind, *driver);
      }
    }
  }
}

// A source's own name, so that it may be moved, and others added. Only where that is taken does it
// get the folders above it too.
void Combination::ChoosePrefixes() {
  const Context& first = sources_[0]->context();
  std::set<std::string> taken = {storage::AsFolder(storage::NameOf(first.options.source))};
  const auto is_in_first = [&](const std::string& prefix) {
    const std::string folder = storage::Join(first.locations[0].path, prefix);
    return &sources_[0]->kind() == &kFolders && HoldsAnything(first.storage, folder);
  };
  for (std::size_t index = 1; index < sources_.size(); ++index) {
    const std::string& path = sources_[index]->options().source;
    std::string& prefix = facts_[index].prefix;
    std::size_t start = path.size();
    do {
      start = start < 2 ? 0 : path.rfind('/', start - 2) + 1;
      prefix = storage::AsFolder(path.substr(start));
    } while (start > 0 && (taken.contains(prefix) || is_in_first(prefix)));
    taken.insert(prefix);
  }
}

void Combination::TakeShards(std::size_t index, const Kind& kind, Driver& driver) {
  std::set<std::string> files;
  while (std::optional<Slice> slice = driver.NextSlice()) {
    if (slice->file) files.insert(slice->file->path);
    first_names_splits_ |= index == 0 && slice->split;
    shards_.push_back({.kind = std::string(kind.plural),
                       .slice = *std::move(slice),
                       .prefix = facts_[index].prefix,
                       .rest_to_train = SendsRestToTrain(index)});
  }
  shard_files_.merge(files);
  if (files.empty()) return;
  throw Error(ErrorKind::kUsage, "{} is in two of the sources; give it once",
              Printable(*files.begin()));
}

void Combination::ListFiles(std::size_t index, const Kind& kind, Driver& driver) {
  const Context& context = sources_[index]->context();
  const bool from_rows = &kind != &kFolders;
  std::mutex mutex;
  std::uint64_t listed = 0;
  const auto add = [&](Entry&& entry) {
    if (settings_.progress != nullptr) settings_.progress->Advance(1);
    if (!from_rows && source_paths_.contains(entry.path)) return;  // It is read, not left out.
    {
      const std::scoped_lock lock(mutex);
      if (++listed > context.most_rows) throw ListedEnough();
      ++mentions_;
      first_names_splits_ |= index == 0 && entry.split;
      rows_name_tests_ |= from_rows && context.lists_omitted && LiesInTestFolder(entry);
    }
    if (index == 0 && SendsRestToTrain(index)) SendRestToTrain(kind, entry);
    Name(index, entry);
    join_.Add({index, from_rows, std::move(entry)});
  };
  const auto next_slice = [&] {
    const std::scoped_lock lock(mutex);
    return driver.NextSlice();
  };
  // A slice of rows takes much memory to list.
  const int threads = std::clamp(settings_.ways, 1, from_rows ? 4 : 32);
  try {
    ParallelFor(threads, threads, [&](std::size_t) {
      while (const std::optional<Slice> slice = next_slice()) {
        kind.list(context.storage, context.options, *slice, add);
      }
    });
  } catch (const ListedEnough&) {
    return;
  }
}

void Combination::Name(std::size_t index, Entry& entry) const {
  if (index == 0) return;
  // What a first label file could have named gets the name that it would give.
  const OpenedSource& first = *sources_[0];
  if (first.context().locations[0].file && first.has_label_files() && !entry.offset) {
    const std::string& base = first.context().labels.source().files[0].base;
    if (!base.empty() && entry.path.starts_with(base)) {
      const std::string name = entry.path.substr(base.size());
      const std::size_t more = name.ends_with(entry.name) ? name.size() - entry.name.size() : 0;
      entry.name = name.substr(more);
      return NameAsLater(name.substr(0, more), entry);
    }
  }
  NameAsLater(storage::IsAbsolute(entry.name) ? "" : facts_[index].prefix, entry);
}

// Held-out splits that the user chose hold only what the user put there.
bool Combination::SendsRestToTrain(std::size_t index) const {
  return HasSplitsApart(options_) || (index > 0 && first_names_splits_);
}

std::optional<Entry> Combination::NextEntry() {
  std::optional<Mention> mention = join_.Next();
  if (!mention) {
    if (std::exchange(reviews_, false)) ReviewEachSource();
    return std::nullopt;
  }
  Entry& entry = mention->entry;
  if (entry.kind == EntryKind::kImage && !entry.split && SendsRestToTrain(mention->source)) {
    entry.split = dataset::Split::kTrain;
  }
  if (entry.detail == kOmittedDetail && !rows_name_tests_ && LiesInTestFolder(entry)) {
    Ignore(entry, "unlabelled_test", "in a test folder that the label file leaves out");
  }
  if (reviews_) Observe(*mention);
  return std::move(entry);
}

void Combination::Observe(Mention mention) {
  Entry& entry = mention.entry;
  Facts& facts = facts_[mention.source];
  finisher_.Apply(entry);
  if (entry.kind == EntryKind::kImage) {
    ++images_;
    ++facts.images;
    for (const std::string& label : entry.labels) {
      ++classes_[label];
      ++facts.classes[label];
    }
  }
  entry.name = entry.OwnName();
  entry.from_later_source = false;
  facts.sample.Add(entry);
}

// Beside the others' classes, a wrapper folder would pass for one more.
void Combination::ReviewEachSource() const {
  Settings settings = settings_;
  settings.progress = nullptr;
  for (std::size_t index = 0; index < sources_.size(); ++index) {
    const Facts& facts = facts_[index];
    if (facts.classes.empty()) continue;
    // A few images for classes that the others have too are no sign of anything.
    const auto is_shared = [&](const auto& each) { return classes_.at(each.first) > each.second; };
    const bool adds_to_others =
        std::ranges::count_if(facts.classes, is_shared) * 2 >= std::ssize(facts.classes);
    try {
      ReviewListing(storage_, sources_[index]->options(), settings,
                    {.overview = sources_[index]->overview(),
                     .sample = facts.sample,
                     .classes = adds_to_others ? classes_ : facts.classes,
                     .images = adds_to_others ? images_ : facts.images,
                     .counts_others = adds_to_others});
    } catch (const Error& error) {
      throw error.With(ForSource(index, error.suggestions()));
    }
  }
}

}  // namespace shardline::source
