#include "shardline/source/listing/folder_reader.h"

#include <algorithm>
#include <array>
#include <utility>

#include "shardline/base/error.h"
#include "shardline/base/text/text.h"
#include "shardline/dataset/format/layout.h"
#include "shardline/image/codecs/decoder.h"
#include "shardline/image/image.h"
#include "shardline/source/text/names.h"

namespace shardline::source {
namespace {

bool IsUnder(std::string_view path, const std::vector<std::string>& folders) {
  return std::ranges::any_of(folders, [&](const auto& folder) { return path.starts_with(folder); });
}

struct Verdict {
  EntryKind kind;
  const char* reason;
  const char* detail;
  bool stops = false;
};

// Nothing if the file starts like an image that we read.
std::optional<image::BadImage> FaultAtStart(storage::Storage& storage, const Entry& entry) {
  constexpr std::uint64_t kBytesRead = 256;
  try {
    image::Sniff(storage.Read({.path = entry.path, .length = kBytesRead}).get());
  } catch (const image::BadImage& fault) {
    return fault;
  } catch (const Error& error) {
    // Packing will say what is wrong with such a file.
    if (error.kind() != ErrorKind::kPermission) throw;
  }
  return std::nullopt;
}

// What may be a folder stops the job: it could hold a whole class, yet would count as one file.
Verdict JudgeIrregular(storage::IrregularFile::Kind kind, std::string_view name, bool in_class) {
  using enum storage::IrregularFile::Kind;
  const bool is_folder = name.ends_with('/');
  const bool may_be_folder = !NamesSomeImage(name);
  if (kind == kSpecialFile) return {EntryKind::kIgnored, "special_file", "not a regular file"};
  if (kind == kLinkLoop && (is_folder || !may_be_folder)) {
    return {EntryKind::kIgnored, "link_loop", "a link that leads in a circle"};
  }
  if (kind == kUnreadable) {
    return {EntryKind::kRejected, "unreadable", "permission denied",
            is_folder || (may_be_folder && !in_class)};
  }
  return {in_class || may_be_folder ? EntryKind::kRejected : EntryKind::kIgnored, "missing",
          "a link to something that is not there", may_be_folder};
}

std::string FaultOfUnlisted(const Found& found) {
  const std::string path = Printable(found.object.path);
  if (found.oddity == storage::IrregularFile::Kind::kUnreadable) {
    return fmt::format(
        "permission to read {} is denied, so any images in it would be lost. Grant it, or leave "
        "the folder out",
        path);
  }
  return fmt::format(
      "{} is a link to something that is not there, so any images in it would be lost. Is a disk "
      "not mounted? Mend the link, or leave it out",
      path);
}

// Nothing for a file that is to be read.
std::optional<Verdict> Judge(const FolderSource& source, const Found& found, bool in_class) {
  const std::string_view name = std::string_view(found.object.path).substr(source.root.size());
  constexpr EntryKind kIgnored = EntryKind::kIgnored;
  if (IsSystemFile(name)) return Verdict{kIgnored, "system_file", "left by an operating system"};
  if (IsHidden(name)) return Verdict{kIgnored, "hidden", "its name or its folder's starts with ."};
  const Verdict not_image = {kIgnored, "not_an_image", "its name is not that of an image"};
  const bool named_as_image = NamesSomeImage(name);
  if (!named_as_image && HasOtherExtension(name)) return not_image;
  if (IsUnder(name, source.unlabelled)) {
    return Verdict{kIgnored, "unlabelled_test", "in a test folder that has no classes"};
  }
  if (found.oddity) return JudgeIrregular(*found.oddity, name, in_class);
  if (in_class) return std::nullopt;
  if (!named_as_image) return not_image;
  if (IsUnder(found.object.path, source.described)) {
    return Verdict{EntryKind::kRejected, "unlabelled", kOmittedDetail};
  }
  if (!source.layout.empty()) return Verdict{kIgnored, kUnmatchedReason, kUnmatchedDetail};
  if (!HasImageExtension(name)) {
    return Verdict{EntryKind::kRejected, image::reason::kUnsupported,
                   "its format is not read, and it lies outside every class folder"};
  }
  return Verdict{EntryKind::kRejected, "unlabelled", "it lies outside every class folder"};
}

}  // namespace

std::string_view FolderSource::PatternText() const {
  if (!layout.empty()) return layout;
  return split_folders ? kSplitFolders : kClassFolders;
}

std::optional<Placement> Place(const FolderSource& source, const Pattern& pattern,
                               std::string_view path) {
  if (!path.starts_with(source.root) || IsUnder(path, source.excluded) ||
      IsUnder(path, source.described)) {
    return std::nullopt;
  }
  const std::string_view name = path.substr(source.root.size());
  return IsUnder(name, source.unlabelled) ? std::nullopt : pattern.Match(name);
}

FolderReader::FolderReader(storage::Storage& storage, FolderSource source, const NameRange& range)
    : storage_(storage),
      source_(std::move(source)),
      lister_(storage, {source_.root, true, range.start, range.end}) {}

FolderReader::FolderReader(storage::Storage& storage, FolderSource source,
                           const std::string& folder)
    : storage_(storage), source_(std::move(source)), lister_(storage, {.prefix = folder}) {}

std::optional<Entry> FolderReader::Next() {
  while (std::optional<Found> found = lister_.Next()) {
    const std::string& path = found->object.path;
    if (IsUnder(path, source_.excluded)) continue;
    // We write no image files, so a folder of nothing else costs no extra request.
    if (!found->oddity && !HasImageExtension(path) && IsOurOutput(path)) continue;
    Entry entry = EntryFor(std::move(*found));
    if (entry.kind != EntryKind::kImage || HasImageExtension(entry.name)) return entry;
    LookIntoClass(entry);
    const std::optional<std::string_view> format = UnreadFormatOf(entry.name);
    if (has_images_ && !HasOtherExtension(entry.name)) return entry;
    if (format || !unread_.empty()) {
      Reject(entry, image::reason::kUnsupported,
             format ? image::Unsupported(*format).what() : unread_);
    } else {
      entry.split.reset();
      Ignore(entry, "not_an_image", "no image was found in its folder");
    }
    return entry;
  }
  return std::nullopt;
}

Entry FolderReader::EntryFor(Found found) const {
  Entry entry{.name = found.object.path.substr(source_.root.size())};
  std::optional<Placement> place = Place(source_, pattern_, found.object.path);
  if (const std::optional<Verdict> verdict = Judge(source_, found, place.has_value())) {
    entry.kind = verdict->kind;
    entry.reason = verdict->reason;
    entry.detail = verdict->detail;
    if (verdict->stops) entry.fault = FaultOfUnlisted(found);
    if (place && entry.kind == EntryKind::kRejected) entry.lost_labels = {std::move(place->label)};
  } else if (place) {
    entry.labels = {std::move(place->label)};
    entry.split = source_.split ? source_.split : place->split;
    entry.group = std::move(place->group);
  }
  entry.path = std::move(found.object.path);
  entry.version = std::move(found.object.version);
  entry.size = found.object.size;
  entry.crc32c = found.object.crc32c;
  return entry;
}

// A name such as notes/TODO proves nothing, and a false class would shift the ids of the others.
void FolderReader::LookIntoClass(const Entry& entry) {
  if (!sniffed_.empty() && entry.path.starts_with(sniffed_)) return;
  // The highest folder in which any file would be of this class, or else the file's own.
  const std::size_t last = entry.path.rfind('/');
  for (std::size_t end = source_.root.size() - 1;; end = entry.path.find('/', end + 1)) {
    sniffed_ = entry.path.substr(0, end + 1);
    if (end == last || Place(source_, pattern_, sniffed_ + "x")) break;
  }
  Lister lister(storage_, {.prefix = sniffed_});
  constexpr int kMostSniffed = 100;
  has_images_ = false;
  unread_.clear();
  for (int tried = 0; !has_images_ && tried < kMostSniffed;) {
    std::optional<Found> found = lister.Next();
    if (!found) break;
    const Entry other = EntryFor(std::move(*found));
    if (other.kind != EntryKind::kImage) continue;
    ++tried;
    const auto fault = HasImageExtension(other.name) ? std::nullopt : FaultAtStart(storage_, other);
    has_images_ = !fault;
    const bool is_unread =
        fault && fault->reason() == std::string_view(image::reason::kUnsupported);
    if (is_unread && !UnreadFormatOf(other.name)) unread_ = fault->what();
  }
}

bool FolderReader::IsOurOutput(std::string_view path) {
  if (!output_.empty() && path.starts_with(output_)) return true;
  // What pack, run and train leave. Looking deeper than SPLIT/CLASS/HERE would cost too much.
  static const std::array<std::string, 3> kMarks = {std::string(dataset::kPlanFile),
                                                    storage::Join("dataset", dataset::kPlanFile),
                                                    "model/saved_model.pb"};
  constexpr int kDeepest = 3;
  std::size_t end = source_.root.size() - 1;
  for (int depth = 0; depth < kDeepest; ++depth) {
    end = path.find('/', end + 1);
    if (end == std::string_view::npos) break;
    const std::string_view folder = path.substr(0, end + 1);
    if (checked_.starts_with(folder)) continue;
    const auto marked = [&](const std::string& mark) {
      return storage_.Stat(std::string(folder) + mark).has_value();
    };
    if (std::ranges::any_of(kMarks, marked)) {
      output_ = folder;
      return true;
    }
    checked_ = folder;
  }
  return false;
}

}  // namespace shardline::source
