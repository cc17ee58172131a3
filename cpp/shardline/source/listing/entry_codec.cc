#include "shardline/source/listing/entry_codec.h"

#include "shardline/source/listing/fields.h"

namespace shardline::source {
namespace {

// A path that is some `root` followed by the name travels as that root.
auto EntryFields(auto& entry, std::string_view& path, std::optional<std::string_view>& root) {
  return std::tie(entry.kind, entry.name, path, root, entry.version, entry.size, entry.offset,
                  entry.labels, entry.split, entry.group, entry.crc32c, entry.reason, entry.detail,
                  entry.content, entry.columns, entry.lost_labels, entry.from_later_source,
                  entry.prefix_size, entry.outlasts_ignore, entry.fault);
}

}  // namespace

std::string EncodeEntry(const Entry& entry) {
  std::string_view path = entry.path;
  std::optional<std::string_view> root;
  if (path.ends_with(entry.name)) {
    root = path.substr(0, path.size() - entry.name.size());
    path = {};
  }
  std::string bytes;
  EncodeFields(EntryFields(entry, path, root), bytes);
  return bytes;
}

Entry DecodeEntry(std::string_view bytes) {
  Entry entry;
  std::string_view path;
  std::optional<std::string_view> root;
  DecodeFields(bytes, EntryFields(entry, path, root), "an entry");
  entry.path = root ? std::string(*root) + entry.name : std::string(path);
  return entry;
}

void AddToBatch(std::string& batch, const Entry& entry) {
  protozero::pbf_writer(batch).add_bytes(1, EncodeEntry(entry));
}

std::vector<Entry> DecodeBatch(std::string_view batch) {
  std::vector<Entry> entries;
  for (protozero::pbf_reader reader(batch.data(), batch.size()); reader.next();) {
    const protozero::data_view entry = reader.get_view();
    entries.push_back(DecodeEntry({entry.data(), entry.size()}));
  }
  return entries;
}

}  // namespace shardline::source
