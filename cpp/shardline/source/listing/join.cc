#include "shardline/source/listing/join.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <utility>

#include "shardline/base/error.h"
#include "shardline/base/text/spelling.h"
#include "shardline/base/text/text.h"
#include "shardline/source/listing/entry_codec.h"
#include "shardline/source/listing/lister.h"
#include "shardline/source/text/names.h"
#include "shardline/source/text/pattern.h"

namespace shardline::source {
namespace {

// An encoded mention starts with its source, and then sorts rows before folders.
constexpr std::size_t kSourceDigits = 8;
constexpr char kOfRow = '0';
constexpr char kOfFolder = '1';

Mention DecodeMention(std::string_view bytes) {
  return {ParseUnsigned(bytes.substr(0, kSourceDigits)).value(), bytes[kSourceDigits] == kOfRow,
          DecodeEntry(bytes.substr(kSourceDigits + 1))};
}

bool IsLabelledByFolder(const Mention& mention) {
  return !mention.from_row && mention.entry.kind == EntryKind::kImage;
}

// Labelled above unusable, and that above not meant as an input.
int WeightOf(const Entry& entry) {
  if (entry.kind == EntryKind::kImage) return 2;
  return entry.kind == EntryKind::kRejected ? 1 : 0;
}

// `kept` takes all that the other says, but keeps its name.
void Adopt(Mention& kept, Mention other) {
  Entry& entry = other.entry;
  entry.name = std::move(kept.entry.name);
  entry.prefix_size = kept.entry.prefix_size;
  entry.from_later_source = true;
  if (!entry.split) entry.split = kept.entry.split;
  // An image that lies loose in test/ stays a test image once it has a label.
  if (!entry.split && !kept.from_row) entry.split = SplitCalled(FirstFolder(entry.OwnName()));
  kept = std::move(other);
}

std::string LabelsAsText(const Entry& entry) {
  if (entry.labels.empty()) return "no class";
  return Printable(fmt::format("'{}'", fmt::join(entry.labels, "', '")));
}

}  // namespace

Join::Join(const Options& options, bool spares_classes)
    : options_(options), sources_(SourcesIn(options)), spares_classes_(spares_classes) {}

void Join::Add(const Mention& mention) {
  const Entry& entry = mention.entry;
  // Two sources may reach one file through different links.
  const bool may_be_linked =
      sources_.size() > 1 && IsOnDisk(entry.path) && entry.reason != "missing";
  std::string place = may_be_linked ? storage::Canonical(entry.path) : entry.path;
  if (entry.offset) place += fmt::format("\n{}\n{}", *entry.offset, entry.name);
  const std::string bytes = fmt::format("{:0{}}{}{}", mention.source, kSourceDigits,
                                        mention.from_row ? kOfRow : kOfFolder, EncodeEntry(entry));
  const std::scoped_lock lock(mutex_);
  sorter_.Add(place, bytes);
}

std::optional<Mention> Join::Next() {
  if (!std::exchange(started_, true)) next_ = sorter_.Next();
  if (ready_.empty() && next_ != nullptr) ReadNextFile();
  if (ready_.empty()) return std::nullopt;
  Mention mention = std::move(ready_.back());
  ready_.pop_back();
  return mention;
}

void Join::ReadNextFile() {
  std::vector<std::string> encoded;
  for (const std::string place = next_->key(); next_ != nullptr && next_->key() == place;) {
    encoded.push_back(next_->value());
    next_ = sorter_.Next();
  }
  std::ranges::sort(encoded);  // Threads added them in any order.
  std::vector<Mention> mentions;
  std::ranges::transform(encoded, std::back_inserter(mentions), DecodeMention);

  // A folder that is no class gives no label, and another source may give one.
  bool outlasts_ignore = false;
  for (Mention& mention : mentions) {
    if (!IsLabelledByFolder(mention)) continue;
    const auto says_otherwise = [&](const Mention& other) {
      return other.source != mention.source && other.entry.kind == EntryKind::kImage &&
             other.entry.labels != mention.entry.labels;
    };
    if (std::ranges::any_of(mentions, says_otherwise) && IsInIgnoredClass(mention)) {
      outlasts_ignore = true;
      Ignore(mention.entry, "left_out", "--ignore matches it");
    } else if (!spares_classes_ && MeansUnlabelled(mention.entry.labels.front())) {
      Ignore(mention.entry, "unlabelled_folder", "its folder is for images that have no label");
    }
  }

  const std::size_t earliest = mentions.front().source;
  const std::string first_path = mentions.front().entry.path;
  const bool first_is_row = mentions.front().from_row;
  for (Mention& mention : mentions) {
    if (mention.source != earliest) {
      Reconcile(ready_.front(), std::move(mention));
      continue;
    }
    const bool has_own_row = first_is_row && !mention.from_row && mention.entry.path == first_path;
    // Links within one source are as many images as they are in that source alone.
    if (!has_own_row || IsLabelledByFolder(mention)) ready_.push_back(std::move(mention));
  }
  ready_.front().entry.outlasts_ignore = outlasts_ignore;
}

// Whether an --ignore, such as 'inbox/**', says that its class folder is none.
bool Join::IsInIgnoredClass(const Mention& mention) const {
  const Entry& entry = mention.entry;
  return std::ranges::any_of(options_.ignore, [&](const std::string& text) {
    if (std::ranges::count(SplitText(text, '/'), entry.labels.front()) == 0) return false;
    const Pattern pattern(text);
    return pattern.Match(entry.name) || pattern.Match(entry.OwnName());
  });
}

void Join::Reconcile(Mention& kept, Mention other) const {
  if (kept.entry.kind == EntryKind::kImage && other.entry.kind == EntryKind::kImage) {
    ReconcileImages(kept, other);
  } else if (WeightOf(other.entry) > WeightOf(kept.entry)) {
    Adopt(kept, std::move(other));
  }
}

void Join::ReconcileImages(Mention& kept, const Mention& other) const {
  Entry& entry = kept.entry;
  const Entry& again = other.entry;
  const auto difference = [&](std::string_view here, std::string_view there) {
    return fmt::format("{} has {} in {}, but {} in {}", Printable(entry.name), here,
                       Printable(sources_[kept.source]), there, Printable(sources_[other.source]));
  };
  // Taking the later source's split or group would move an image that may have been trained on.
  const auto refuse = [&](std::string_view what, std::string_view here, std::string_view there) {
    const auto quoted = [&](std::string_view value) {
      return value.empty() ? fmt::format("no {}", what)
                           : fmt::format("the {} '{}'", what, Printable(value));
    };
    throw Error(ErrorKind::kData, "{}. {}", difference(quoted(here), quoted(there)),
                here.empty() ? "Take it out of one, or give the second as the first source"
                             : "Take it out of one, or make them agree");
  };
  if (again.split && again.split != entry.split) {
    refuse("split", entry.split ? dataset::SplitName(*entry.split) : "",
           dataset::SplitName(*again.split));
  }
  if (!again.group.empty() && again.group != entry.group) refuse("group", entry.group, again.group);
  if (entry.columns.empty()) entry.columns = again.columns;

  const auto spelling = [&](const std::string& label) {
    return options_.merge_classes ? FoldedName(label) : label;
  };
  if (std::ranges::is_permutation(entry.labels, again.labels, {}, spelling, spelling)) return;
  if (!options_.multi_label) {
    entry.fault = difference(LabelsAsText(entry), LabelsAsText(again)) +
                  ". Correct one, or settle it with --relabel FILE. --multi-label keeps both";
    if (!kept.from_row || !other.from_row) {
      entry.fault += ", and --ignore 'FOLDER/**' says that a folder is no class";
    }
    return;
  }
  std::vector<std::string> labels;
  std::ranges::set_union(entry.labels, again.labels, std::back_inserter(labels));
  entry.labels = std::move(labels);
}

}  // namespace shardline::source
