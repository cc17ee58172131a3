#include "shardline/source/records/record_source.h"

#include <algorithm>
#include <utility>

#include "shardline/base/error.h"
#include "shardline/base/text/text.h"
#include "shardline/dataset/foreign/record_file.h"
#include "shardline/record/example.h"
#include "shardline/record/framing.h"
#include "shardline/source/source.h"
#include "shardline/source/text/lines.h"
#include "shardline/source/text/names.h"
#include "shardline/storage/paths/path.h"

namespace shardline::source {
namespace {

std::vector<std::int64_t> PlacesOfOnes(const record::Feature& feature) {
  const std::optional<std::vector<bool>> flags = AsFlags(feature);
  if (!flags)
    throw Error(ErrorKind::kData, "its label is not all 0 and 1, as the first records' are");
  std::vector<std::int64_t> places;
  for (std::int64_t i = 0; i < std::ssize(*flags); ++i) {
    if ((*flags)[i]) places.push_back(i);
  }
  return places;
}

struct Example {
  std::optional<std::string_view> image;
  std::string name;
  std::vector<std::int64_t> numbers;
  std::vector<std::string_view> class_names;
};

Example ReadExample(const dataset::RecordFile& file, std::string_view payload,
                    const RecordKeys& keys) {
  Example example;
  const auto take = [&](const record::Feature& feature) {
    if (feature.key.empty()) return;
    if (feature.key == keys.image && feature.bytes.size() == 1) example.image = feature.bytes[0];
    if (feature.key == keys.name && !feature.bytes.empty()) example.name = feature.bytes[0];
    if (feature.key == keys.name && !feature.ints.empty())
      example.name = std::to_string(feature.ints[0]);
    if (feature.key == keys.label)
      example.numbers = keys.one_hot ? PlacesOfOnes(feature) : feature.ints;
    if ((feature.key == keys.label || feature.key == keys.class_name) && !feature.bytes.empty()) {
      example.class_names = feature.bytes;
    }
  };
  file.ForEachFeature(payload, take);
  return example;
}

void Refuse(Entry& entry, EntryKind kind, const char* reason, std::string detail) {
  entry = {
      .kind = kind, .name = std::move(entry.name), .reason = reason, .detail = std::move(detail)};
}

void Label(const Example& example, const std::vector<std::string>& listed_names, Entry& entry) {
  if (std::ranges::any_of(example.numbers, [](std::int64_t number) { return number < 0; })) {
    return Refuse(entry, EntryKind::kIgnored, "unlabelled_test", "its label is negative");
  }
  const bool is_named =
      example.numbers.empty() || example.class_names.size() == example.numbers.size();
  for (std::size_t i = 0;
       i < std::max(example.numbers.size(), is_named ? example.class_names.size() : 0); ++i) {
    std::string name = is_named ? ComposeAccents(TrimBlank(example.class_names[i])) : "";
    if (!example.numbers.empty()) {
      const std::int64_t number = example.numbers[i];
      if (name.empty()) {
        name = number < std::ssize(listed_names) ? listed_names[number] : std::to_string(number);
      }
      entry.class_numbers.emplace_back(name, number);
    }
    if (!name.empty()) entry.labels.push_back(std::move(name));
  }
  std::ranges::sort(entry.labels);
  entry.labels.erase(std::ranges::unique(entry.labels).begin(), entry.labels.end());
  if (entry.labels.empty())
    Refuse(entry, EntryKind::kRejected, "unlabelled", "its record has no label");
}

}  // namespace

std::vector<RecordSource> RecordSources(const std::vector<storage::ObjectInfo>& files,
                                        const RecordKeys& keys,
                                        std::optional<dataset::Split> split) {
  // The files are sorted, so what the first and the last share, all do.
  const std::size_t folder = SharedFolder(files.front().path, files.back().path).size();
  std::vector<RecordSource> sources;
  for (const storage::ObjectInfo& file : files) {
    const std::string name = file.path.substr(folder);
    sources.push_back({file, name, keys, split ? split : SplitInName(name)});
  }
  return sources;
}

void ListRecords(storage::Storage& storage, const RecordSource& source,
                 const std::function<void(Entry&&)>& emit) {
  std::vector<std::string> listed_names;
  if (!source.keys.names_file.empty())
    listed_names = ReadClassList(storage, source.keys.names_file);
  dataset::RecordFile file(storage, source.file);
  for (std::uint64_t number = 0; const auto payload = file.Next(); ++number) {
    Example example = ReadExample(file, *payload, source.keys);
    Entry entry{.name = example.name.empty() ? fmt::format("{}#{}", source.name, number)
                                             : std::move(example.name),
                .split = source.split};
    if (const std::optional<std::string_view> image = example.image; image && !image->empty()) {
      entry.version = VersionOfContent(*image);
      entry.size = image->size();
      if (file.compressed()) {
        entry.content = *image;
      } else {
        entry.path = source.file.path;
        entry.offset = file.offset() + record::kHeaderBytes + (image->data() - payload->data());
      }
      if (!source.keys.keeps_negatives || !example.numbers.empty())
        Label(example, listed_names, entry);
    } else {
      Refuse(entry, EntryKind::kRejected, "missing",
             fmt::format("its record has no image under {}", Printable(source.keys.image)));
    }
    emit(std::move(entry));
  }
}

}  // namespace shardline::source
