#include "shardline/source/folders/reader.h"

#include <algorithm>
#include <array>
#include <utility>

#include "shardline/base/error.h"
#include "shardline/base/text.h"
#include "shardline/dataset/layout.h"
#include "shardline/image/image.h"
#include "shardline/image/sniff.h"
#include "shardline/source/names.h"
#include "shardline/source/part.h"

namespace shardline::source {
namespace {

bool IsUnder(std::string_view path, const std::vector<std::string>& folders) {
  return std::ranges::any_of(folders, [&](const auto& folder) { return path.starts_with(folder); });
}

struct Verdict {
  EntryKind kind;
  const char* reason;
  const char* detail;
};

void Apply(const Verdict& verdict, Entry& entry) {
  entry.kind = verdict.kind;
  entry.reason = verdict.reason;
  entry.detail = verdict.detail;
}

bool StartsLikeImage(storage::Storage& storage, const Entry& entry) {
  constexpr std::uint64_t kBytesRead = 256;
  try {
    image::Sniff(storage.Read({.path = entry.path, .length = kBytesRead}).get());
    return true;
  } catch (const image::BadImage&) {
    return false;
  } catch (const Error& error) {
    // Packing will say what is wrong with such a file.
    if (error.kind() == ErrorKind::kPermission) return true;
    throw;
  }
}

Verdict JudgeIrregular(storage::IrregularFile::Kind kind, bool in_class) {
  using enum storage::IrregularFile::Kind;
  if (kind == kLinkLoop) return {EntryKind::kIgnored, "link_loop", "a link that leads in a circle"};
  if (kind == kSpecialFile) return {EntryKind::kIgnored, "special_file", "not a regular file"};
  if (kind == kUnreadable) return {EntryKind::kRejected, "unreadable", "permission denied"};
  return {in_class ? EntryKind::kRejected : EntryKind::kIgnored, "missing",
          "a link to something that is not there"};
}

// Nothing for a file that is to be read.
std::optional<Verdict> Judge(const FolderSource& source, const Found& found, bool in_class) {
  const std::string_view name = std::string_view(found.object.path).substr(source.root.size());
  constexpr EntryKind kIgnored = EntryKind::kIgnored;
  if (IsSystemFile(name)) return Verdict{kIgnored, "system_file", "left by an operating system"};
  if (IsHidden(name)) return Verdict{kIgnored, "hidden", "its name or its folder's starts with ."};
  const Verdict not_image = {kIgnored, "not_an_image", "its name is not that of an image"};
  const bool named_as_image = HasImageExtension(name);
  if (!named_as_image && HasOtherExtension(name)) return not_image;
  if (IsUnder(name, source.unlabelled)) {
    return Verdict{kIgnored, "unlabelled_test", "in a test folder that has no classes"};
  }
  if (found.oddity) return JudgeIrregular(*found.oddity, in_class);
  if (in_class) return std::nullopt;
  if (!named_as_image) return not_image;
  return Verdict{EntryKind::kRejected, "unlabelled", "it lies outside every class folder"};
}

Entry EntryFor(const FolderSource& source, Found found) {
  Entry entry{.name = found.object.path.substr(source.root.size())};
  const std::optional<std::string_view> label = ClassFolderOf(source, found.object.path);
  if (const std::optional<Verdict> verdict = Judge(source, found, label.has_value())) {
    Apply(*verdict, entry);
  } else {
    entry.labels = {ComposeAccents(*label)};
    entry.split = source.split;
    if (!source.split && source.split_folders) entry.split = SplitCalled(FirstFolder(entry.name));
  }
  entry.path = std::move(found.object.path);
  entry.version = std::move(found.object.version);
  entry.size = found.object.size;
  return entry;
}

}  // namespace

Json ToJson(const FolderSource& source) {
  return {{"root", EscapeBytes(source.root)},
          {"split_folders", source.split_folders},
          {"split", SplitToJson(source.split)},
          {"unlabelled", NamesToJson(source.unlabelled)},
          {"excluded", NamesToJson(source.excluded)}};
}

FolderSource FolderSourceFromJson(const Json& json) {
  return {BytesFromJson(json.at("root")), json.at("split_folders"), SplitFromJson(json.at("split")),
          NamesFromJson(json.at("unlabelled")), NamesFromJson(json.at("excluded"))};
}

std::optional<std::string_view> ClassFolderOf(const FolderSource& source, std::string_view path) {
  if (!path.starts_with(source.root) || IsUnder(path, source.excluded)) return std::nullopt;
  std::string_view name = path.substr(source.root.size());
  if (IsUnder(name, source.unlabelled)) return std::nullopt;
  if (source.split_folders) {
    if (!SplitCalled(FirstFolder(name))) return std::nullopt;
    name.remove_prefix(name.find('/') + 1);
  }
  // A bucket allows a//b.jpg, whose class would have no name.
  if (name.find('/') == std::string_view::npos || name.starts_with('/')) return std::nullopt;
  return FirstFolder(name);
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
    Entry entry = EntryFor(source_, std::move(*found));
    if (entry.kind == EntryKind::kImage && !HasImageExtension(entry.name) &&
        !ClassHasImages(entry)) {
      entry.labels.clear();
      entry.split.reset();
      Apply({EntryKind::kIgnored, "not_an_image", "no image was found in its folder"}, entry);
    }
    return entry;
  }
  return std::nullopt;
}

// A name such as notes/TODO proves nothing, and a false class would shift the ids of the others.
bool FolderReader::ClassHasImages(const Entry& entry) {
  if (!sniffed_.empty() && entry.path.starts_with(sniffed_)) return has_images_;
  const std::string_view name = *ClassFolderOf(source_, entry.path);
  sniffed_ = std::string(entry.path.data(), name.data() + name.size() + 1);
  Lister lister(storage_, {.prefix = sniffed_});
  constexpr int kMostSniffed = 100;
  int tried = 0;
  has_images_ = false;
  while (!has_images_ && tried < kMostSniffed) {
    std::optional<Found> found = lister.Next();
    if (!found) break;
    const Entry other = EntryFor(source_, std::move(*found));
    if (other.kind != EntryKind::kImage) continue;
    ++tried;
    has_images_ = HasImageExtension(other.name) || StartsLikeImage(storage_, other);
  }
  return has_images_;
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
