#include "shardline/source/review/strays.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>
#include <vector>

#include "shardline/base/error.h"
#include "shardline/base/text/text.h"
#include "shardline/dataset/describe.h"
#include "shardline/source/archives/view.h"
#include "shardline/source/labels/parsing/rows.h"
#include "shardline/source/text/names.h"
#include "shardline/source/text/pattern.h"
#include "shardline/storage/paths/path.h"

namespace shardline::source {
namespace {

// Without those that the options name, be it to read them or to leave them out.
std::vector<Sample::File> Unmentioned(const std::set<Sample::File>& files, const Options& options) {
  std::vector<std::string> named = PlacesIn(options);
  named.insert(named.end(), {options.exclude, options.relabel});
  const std::vector<Pattern> ignored(options.ignore.begin(), options.ignore.end());
  std::vector<Sample::File> rest(files.begin(), files.end());
  std::erase_if(rest, [&](const Sample::File& file) {
    const auto names_it = [&](const std::string& place) {
      return !place.empty() && (place == file.path || place.starts_with(file.path + "/"));
    };
    const auto matches = [&](const Pattern& each) { return each.Match(file.name).has_value(); };
    return (!file.path.empty() && std::ranges::any_of(named, names_it)) ||
           std::ranges::any_of(ignored, matches);
  });
  return rest;
}

// Where tools put it: beside the archive, in a folder of its name, or without its top folder.
bool LiesUnpacked(storage::Storage& storage, const std::string& archive, const Member& member) {
  const std::string_view folder = storage::FolderOf(archive);
  const std::string& name = member.name;
  const std::vector<std::string> places = {name, storage::Join(*ArchiveStem(archive), name),
                                           name.substr(name.find('/') + 1)};
  return std::ranges::any_of(places, [&](const std::string& place) {
    const std::optional<storage::ObjectInfo> file = storage.Stat(std::string(folder) + place);
    return file && file->size == member.size;
  });
}

// A download often stays beside what it was unpacked to. This looks for the first image of each of
// its folders, as far as that is quick.
bool AddsNoImages(storage::Storage& storage, const std::string& path) {
  constexpr std::size_t kMostFolders = 200;
  constexpr std::uint64_t kMostBytes = 256 << 20;
  if (!ArchiveStem(path)) return false;
  const std::optional<storage::ObjectInfo> archive = storage.Stat(path);
  if (!archive) return false;
  std::set<std::string> folders;
  try {
    ArchiveReader reader(storage, *archive);
    while (const std::optional<Member> member = reader.Next()) {
      const std::string& name = member->name;
      if (member->link || IsHidden(name) || IsSystemFile(name)) continue;
      if (!NamesSomeImage(name) && !NamesSomeArchive(name)) continue;
      const bool is_first = folders.emplace(storage::FolderOf(name)).second;
      if (is_first && !LiesUnpacked(storage, path, *member)) return false;
      if (folders.size() == kMostFolders || reader.Position() > kMostBytes) break;
    }
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kData && error.kind() != ErrorKind::kPermission) throw;
    return false;
  }
  return true;
}

// Whether a tenth of the sampled images that it names differ from most of their folder.
bool DividesFolders(RowReader& reader, const Images& images) {
  constexpr int kMostRows = 20'000;
  // By name and by file name, without the extension. Empty where that could be of two classes.
  std::map<std::string_view, std::string_view> classes;
  for (const Sample::Image& image : images) {
    if (image.labels.empty()) continue;
    const std::string_view name = WithoutImageExtension(image.name);
    for (const std::string_view key : {name, storage::NameOf(name)}) {
      std::string_view& label = classes.emplace(key, image.labels[0]).first->second;
      if (label != image.labels[0]) label = {};
    }
  }
  std::map<std::string_view, std::map<std::vector<std::string>, std::uint64_t>> given;
  std::uint64_t named = 0;
  Row row;
  for (int rows = 0; rows < kMostRows && reader.Next(row); ++rows) {
    const auto found = classes.find(WithoutImageExtension(row.path));
    if (found == classes.end() || found->second.empty() || row.labels.empty()) continue;
    ++given[found->second][row.labels];
    ++named;
  }
  std::uint64_t agreeing = 0;
  for (const auto& [folder, counts] : given) {
    std::uint64_t most = 0;
    for (const auto& [labels, count] : counts) most = std::max(most, count);
    agreeing += most;
  }
  return (named - agreeing) * 10 > named;
}

// For JSON, whose forms are too many to read: whether it names images but none of their folders.
bool IgnoresFolders(std::string_view json, const Images& images) {
  std::set<std::string_view> strings;
  std::set<std::string_view> files;
  for (const std::string_view text : SplitText(json, '"')) {
    strings.insert(text);
    files.insert(storage::NameOf(text));
  }
  bool names_images = false;
  for (const Sample::Image& image : images) {
    for (const std::string& label : image.labels) {
      if (strings.contains(label) || ParseUnsigned(label)) return false;
    }
    names_images = names_images || files.contains(storage::NameOf(image.name));
  }
  return names_images;
}

bool IsNamedForLabels(const Sample::File& file) {
  const std::string name = PlainName(file.name);
  return std::ranges::any_of(std::vector{"label", "annotation", "groundtruth"},
                             [&](const char* word) { return name.find(word) < name.size(); });
}

}  // namespace

std::optional<Doubt> DoubtArchives(storage::Storage& storage, const Options& options,
                                   const Sample& sample) {
  std::vector<Sample::File> files = Unmentioned(sample.archives(), options);
  if (files.empty()) return std::nullopt;
  ArchiveView view(storage, options);
  std::erase_if(files, [&](const Sample::File& file) { return AddsNoImages(view, file.path); });
  if (files.empty()) return std::nullopt;
  std::vector<std::string> names;
  std::set<std::string> patterns;
  for (const Sample::File& file : files) {
    names.push_back(file.name);
    patterns.insert(files.size() > 3 ? "**/*." + ExtensionOf(file.name) : AsPattern(file.name));
  }
  return Doubt{
      fmt::format("the images in {} would be left out, as an archive inside a source is not read. "
                  "Unpack {}",
                  dataset::ListNames(names, 3),
                  view.Holds(files[0].path) ? "the source, then each inner archive where it lies"
                                            : "each where it lies"),
      Suggestions{Giving("ignore", fmt::format("{}", fmt::join(patterns, "\n")))}};
}

std::optional<Doubt> DoubtLabelFile(storage::Storage& storage, const Options& options,
                                    const Sample& sample) {
  constexpr std::uint64_t kMostJsonBytes = 32 << 20;
  for (const Sample::File& file : Unmentioned(sample.label_files(), options)) {
    if (file.depth > 0 || !IsNamedForLabels(file)) continue;
    ArchiveView view(storage, options);
    try {
      const std::optional<storage::ObjectInfo> object = view.Stat(file.path);
      if (!object) continue;
      if (ExtensionOf(file.name) == "json" && object->size <= kMostJsonBytes &&
          IgnoresFolders(view.Read({.path = file.path}).get(), sample.images())) {
        return Doubt{
            fmt::format("its folders are read as the classes, but {} labels the images "
                        "and has no such class. docs/data/recipes.md shows how to pack its labels",
                        Printable(file.name)),
            Suggestions{Giving("source", file.path)}, true};
      }
      if (DividesFolders(*RowReader::Open(view, *object, options), sample.images())) {
        return Doubt{fmt::format("its folders are read as the classes, but {} gives the images in "
                                 "one folder different labels",
                                 Printable(file.name)),
                     Suggestions{Giving("source", file.path)}, true};
      }
    } catch (const Error& error) {
      // Otherwise it is no label file that we read.
      if (error.kind() == ErrorKind::kCancelled) throw;
    }
  }
  return std::nullopt;
}

std::string LikelyLabelFile(const Options& options, const Sample& sample) {
  const std::vector<Sample::File> files = Unmentioned(sample.label_files(), options);
  if (files.empty()) return "";
  const auto named = std::ranges::find_if(files, IsNamedForLabels);
  return (named == files.end() ? files[0] : *named).name;
}

}  // namespace shardline::source
