// WebDataset shards: 1.jpg and 1.cls, side by side, are one sample.

#include "shardline/source/archives/webdataset.h"

#include <algorithm>
#include <utility>

#include "shardline/base/json/json.h"
#include "shardline/base/text/text.h"
#include "shardline/source/archives/reader.h"
#include "shardline/source/labels/parsing/columns.h"
#include "shardline/source/text/lines.h"
#include "shardline/source/text/names.h"
#include "shardline/storage/paths/path.h"

namespace shardline::source {
namespace {

// Up to the first dot of the file's name, and what follows that dot.
std::pair<std::string, std::string> KeyAndField(const std::string& name) {
  const std::size_t dot = name.find('.', storage::FolderOf(name).size());
  if (dot == std::string::npos) return {name, ""};
  return {name.substr(0, dot), AsciiLower(name.substr(dot + 1))};
}

std::vector<std::string> LabelsInJson(const std::string& text, const std::string& key) {
  Json object;
  try {
    object = ParseJson(text, "the sample");
  } catch (const Error&) {
    return {};
  }
  std::vector<std::string> labels;
  if (!object.is_object()) return labels;
  for (const auto& item : object.items()) {
    const bool is_usual = item.key() == "cls" || RankAs(Role::kLabel, item.key()) == 0;
    if (key.empty() ? !is_usual : item.key() != key) continue;
    for (const Json& value : item.value()) {
      if (value.is_string()) labels.push_back(value);
      if (value.is_number_integer()) labels.push_back(value.dump());
    }
    break;
  }
  return labels;
}

class SampleReader {
 public:
  SampleReader(storage::Storage& storage, const storage::ObjectInfo& shard, const Options& options)
      : options_(options),
        archive_(storage, shard, {.as_read = options.as_read}),
        next_(archive_.Next()) {}

  // The sample's image, with its labels, comes first if there is one. Empty at the end.
  std::vector<Entry> Next() {
    std::vector<Entry> entries;
    std::vector<std::string> labels;
    const std::string key = next_ ? KeyAndField(next_->name).first : "";
    bool has_image = false;
    for (; next_ && KeyAndField(next_->name).first == key; next_ = archive_.Next()) {
      Entry entry{.name = next_->name};
      if (!has_image && IsImage(*next_)) {
        has_image = true;
        archive_.Attach(entry);
        entries.insert(entries.begin(), std::move(entry));
        continue;
      }
      ReadLabels(*next_, labels);
      Ignore(entry, "not_an_image", "it is not its sample's image");
      entries.push_back(std::move(entry));
    }
    if (has_image && entries[0].kind == EntryKind::kImage) Label(labels, entries[0]);
    return entries;
  }

 private:
  bool IsImage(const Member& member) const {
    const std::string field = KeyAndField(member.name).second;
    if (member.link || IsHidden(member.name)) return false;
    if (!options_.image_key.empty()) return field == AsciiLower(options_.image_key);
    // Not seg.png or depth.png, which belong to the image.
    return field == ExtensionOf(member.name) && NamesSomeImage(member.name);
  }

  void ReadLabels(const Member& member, std::vector<std::string>& labels) {
    const std::string field = KeyAndField(member.name).second;
    const std::string& key = options_.label_key;
    if (member.size > kLongestRow) return;
    if (field == (key.empty() ? "cls" : AsciiLower(key))) {
      labels = {archive_.Content().value_or("")};
    } else if (field == "json" && labels.empty()) {
      labels = LabelsInJson(archive_.Content().value_or(""), key);
    }
  }

  static void Label(const std::vector<std::string>& labels, Entry& entry) {
    for (const std::string& text : labels) {
      const std::string name = ComposeAccents(TrimBlank(TrimSpace(text)));
      if (name == "-1") return Ignore(entry, "unlabelled_test", "its label is negative");
      if (!name.empty()) entry.labels.push_back(name);
      if (const auto number = ParseUnsigned(name)) entry.class_numbers.emplace_back(name, *number);
    }
    SortDistinct(entry.labels);
    if (entry.labels.empty()) Reject(entry, "unlabelled", "its sample has no label");
  }

  const Options& options_;
  ArchiveReader archive_;
  std::optional<Member> next_;
};

}  // namespace

bool IsWebDataset(storage::Storage& storage, const storage::ObjectInfo& archive,
                  const Options& options) {
  constexpr int kSamplesTried = 8;
  if (!options.layout.empty() || ExtensionOf(archive.path) == "zip") return false;
  SampleReader samples(storage, archive, options);
  for (int i = 0; i < kSamplesTried; ++i) {
    const std::vector<Entry> entries = samples.Next();
    if (entries.empty()) break;
    if (!entries[0].labels.empty() || entries[0].reason == "unlabelled_test") return true;
  }
  return false;
}

void ListWebDataset(storage::Storage& storage, const Options& options, const Slice& slice,
                    const std::function<void(Entry&&)>& emit) {
  SampleReader samples(storage, slice.file.value(), options);
  for (std::vector<Entry> entries; !(entries = samples.Next()).empty();) {
    entries[0].split = slice.split;
    for (Entry& entry : entries) emit(std::move(entry));
  }
}

}  // namespace shardline::source
