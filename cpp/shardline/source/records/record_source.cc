#include "shardline/source/records/record_source.h"

#include <algorithm>
#include <initializer_list>
#include <optional>
#include <set>
#include <utility>

#include "shardline/base/error.h"
#include "shardline/base/hash.h"
#include "shardline/base/text/text.h"
#include "shardline/dataset/describe.h"
#include "shardline/dataset/foreign/record_file.h"
#include "shardline/image/codecs/decoder.h"
#include "shardline/record/example.h"
#include "shardline/record/framing.h"
#include "shardline/source/text/lines.h"
#include "shardline/source/text/names.h"
#include "shardline/storage/paths/path.h"

namespace shardline::source {
namespace {

using record::Feature;
using record::FeatureType;

// The feature's numbers, if each is 0 or 1.
std::optional<std::vector<bool>> AsFlags(const record::Feature& feature) {
  std::vector<float> numbers = feature.floats;
  for (const std::int64_t number : feature.ints) numbers.push_back(static_cast<float>(number));
  if (std::ranges::any_of(numbers, [](float each) { return each != 0 && each != 1; }))
    return std::nullopt;
  return std::vector<bool>(numbers.begin(), numbers.end());
}

class KeyFinder {
 public:
  KeyFinder(const dataset::RecordFile& file, const std::string& path, std::string_view example)
      : path_(path) {
    file.ForEachFeature(example, [&](const Feature& each) { features_.push_back(each); });
  }

  // The key that a flag gives, else the first of the usual ones that the record has.
  std::string Choose(std::string_view flag, const std::string& given,
                     std::initializer_list<std::string_view> usual) const {
    if (!given.empty()) {
      if (Find(given) == nullptr) throw Refusal(fmt::format("no '{}'", Printable(given)), flag);
      return given;
    }
    const auto* const key = std::ranges::find_if(usual, [&](auto each) { return Find(each); });
    return key == usual.end() ? "" : std::string(*key);
  }

  std::string OnlyImage() const {
    const auto is_image = [](const Feature& each) {
      return each.bytes.size() == 1 && image::LooksLikeImage(each.bytes[0]);
    };
    if (std::ranges::count_if(features_, is_image) == 1) {
      return std::string(std::ranges::find_if(features_, is_image)->key);
    }
    throw Refusal("no one feature that is clearly the encoded image", "--image-key");
  }

  FeatureType TypeOf(std::string_view key) const { return Find(key)->type; }

  Error Refusal(std::string_view lack, std::string_view flag) const {
    std::vector<std::string> keys;
    keys.reserve(features_.size());
    for (const Feature& feature : features_) keys.emplace_back(feature.key);
    std::ranges::sort(keys);
    return {ErrorKind::kUsage,
            "the first record of {} has {}. Give {} one of its keys: {}{}",
            Printable(path_),
            lack,
            flag,
            dataset::ListNames(keys, 40),
            flag == "--image-key"
                ? ". For raw pixels, docs/data/recipes.md has a few lines of Python"
                : ""};
  }

 private:
  const Feature* Find(std::string_view key) const {
    const auto found = std::ranges::find(features_, key, &Feature::key);
    return found == features_.end() ? nullptr : &*found;
  }

  const std::string& path_;
  std::vector<Feature> features_;
};

RecordKeys KeysOf(const KeyFinder& record, const Options& options) {
  RecordKeys keys{
      .image = record.Choose("--image-key", options.image_key, {"image/encoded", "image"}),
      .label = record.Choose("--label-key", options.label_key,
                             {"image/class/label", "label", "labels", "image/label", "class",
                              "target", "image/class/text"}),
      .name = record.Choose("--name-key", options.name_key,
                            {"image/filename", "file_name", "filename", "image_name"})};
  if (keys.image.empty()) keys.image = record.OnlyImage();
  if (record.TypeOf(keys.image) != FeatureType::kBytes) {
    throw record.Refusal(
        fmt::format("numbers under '{}', not an encoded image", Printable(keys.image)),
        "--image-key");
  }
  if (keys.label.empty()) throw record.Refusal("no usual key for a label", "--label-key");
  // Two of ImageNet's classes are called "crane", so its synsets come first.
  if (keys.label == "image/class/label") {
    keys.class_name = record.Choose("", "", {"image/class/synset", "image/class/text"});
  }
  return keys;
}

// What one record cannot show. It goes on from `first`.
void ReadOn(dataset::RecordFile& file, const std::string& first, const KeyFinder& finder,
            const Options& options, RecordKeys& keys) {
  constexpr int kRecordsRead = 50;
  std::set<std::optional<std::vector<bool>>> labels;
  std::set<std::size_t> sizes;  // Of the images, or 0 for one that is encoded.
  const auto look = [&](const Feature& feature) {
    if (feature.key == keys.label) labels.insert(AsFlags(feature));
    if (feature.key != keys.image || feature.bytes.empty()) return;
    sizes.insert(image::LooksLikeImage(feature.bytes[0]) ? 0 : feature.bytes[0].size());
  };
  int records = 0;
  for (std::optional<std::string_view> example = first; example && records < kRecordsRead;
       example = file.Next(), ++records) {
    file.ForEachFeature(*example, look);
  }
  if (records > 1 && !sizes.empty() && !sizes.contains(0)) {
    throw finder.Refusal(fmt::format("no encoded image under '{}'", Printable(keys.image)),
                         "--image-key");
  }
  const auto is_vector = [&](const auto& flags) {
    return flags && flags->size() > 1 && flags->size() == (*labels.rbegin())->size();
  };
  // Alone, [0, 1] may as well name two classes. If it does not, every image has both, which stops
  // the job.
  keys.one_hot = std::ranges::all_of(labels, is_vector) &&
                 labels != decltype(labels){std::vector{false, true}};
  const auto has_several = [](const auto& flags) { return std::ranges::count(*flags, true) > 1; };
  keys.keeps_negatives = keys.one_hot && options.negatives != "reject" &&
                         (options.negatives == "keep" || std::ranges::any_of(labels, has_several));
  if (!keys.one_hot && finder.TypeOf(keys.label) == FeatureType::kFloat) {
    throw finder.Refusal(fmt::format("floats under '{}', not a class", Printable(keys.label)),
                         "--label-key");
  }
}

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
  SortDistinct(entry.labels);
  if (entry.labels.empty())
    Refuse(entry, EntryKind::kRejected, "unlabelled", "its record has no label");
}

}  // namespace

RecordKeys FindRecordKeys(storage::Storage& storage, const std::vector<storage::ObjectInfo>& files,
                          const Options& options) {
  for (const storage::ObjectInfo& object : files) {
    dataset::RecordFile file(storage, object);
    const std::optional<std::string_view> first = file.Next();
    if (!first) continue;
    const std::string example(*first);
    const KeyFinder finder(file, object.path, example);
    RecordKeys keys = KeysOf(finder, options);
    ReadOn(file, example, finder, options, keys);
    for (const char slash : {'-', '.'}) {
      std::string name = keys.label + ".labels.txt";
      std::ranges::replace(name, '/', slash);
      name.insert(0, storage::FolderOf(object.path));
      if (keys.class_name.empty() && storage.Stat(name)) keys.names_file = name;
    }
    return keys;
  }
  throw Error(ErrorKind::kData, "{} holds no records{}", Printable(files.front().path),
              files.size() > 1 ? ", and nor do the other files" : "");
}

void ListRecords(storage::Storage& storage, const Options& /*options*/, const Slice& slice,
                 const std::function<void(Entry&&)>& emit) {
  const auto keys = FromWire<RecordKeys>(slice.source);
  std::vector<std::string> listed_names;
  if (!keys.names_file.empty()) listed_names = ReadClassList(storage, keys.names_file);
  dataset::RecordFile file(storage, slice.file.value());
  for (std::uint64_t number = 0; const auto payload = file.Next(); ++number) {
    Example example = ReadExample(file, *payload, keys);
    Entry entry{.name = example.name.empty() ? fmt::format("{}#{}", slice.payload, number)
                                             : std::move(example.name),
                .split = slice.split};
    if (const std::optional<std::string_view> image = example.image; image && !image->empty()) {
      entry.version = VersionOfContent(*image);
      entry.crc32c = Crc32c(*image);
      entry.size = image->size();
      if (file.compressed()) {
        entry.content = *image;
      } else {
        entry.path = slice.file->path;
        entry.offset = file.offset() + record::kHeaderBytes + (image->data() - payload->data());
      }
      if (!keys.keeps_negatives || !example.numbers.empty()) Label(example, listed_names, entry);
    } else {
      Refuse(entry, EntryKind::kRejected, "missing",
             fmt::format("its record has no image under {}", Printable(keys.image)));
    }
    emit(std::move(entry));
  }
}

}  // namespace shardline::source
