#include "shardline/source/listing/entry_codec.h"

#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include "shardline/base/error.h"

namespace shardline::source {
namespace {

enum EntryTag : std::uint8_t {
  kKindTag = 1,
  kNameTag,
  kPathTag,
  kRootTag,  // Instead of the path, when that is this followed by the name.
  kVersionTag,
  kSizeTag,
  kOffsetTag,
  kLabelTag,
  kSplitTag,
  kGroupTag,
  kReasonTag,
  kDetailTag,
  kContentTag,
  kColumnsTag,
  kLostLabelTag,
  kLaterTag,
  kPrefixSizeTag,
  kOutlastsTag,
  kFaultTag,
  kCrc32cTag,
};

}  // namespace

std::string EncodeEntry(const Entry& entry) {
  std::string bytes;
  protozero::pbf_writer writer(bytes);
  const auto add_text = [&](EntryTag tag, const std::string& text) {
    if (!text.empty()) writer.add_bytes(tag, text);
  };
  if (entry.kind != EntryKind::kImage) {
    writer.add_enum(kKindTag, static_cast<int>(entry.kind));
  }
  add_text(kNameTag, entry.name);
  if (entry.path.ends_with(entry.name)) {
    writer.add_bytes(kRootTag, entry.path.data(), entry.path.size() - entry.name.size());
  } else {
    add_text(kPathTag, entry.path);
  }
  add_text(kVersionTag, entry.version);
  writer.add_uint64(kSizeTag, entry.size);
  if (entry.offset) writer.add_uint64(kOffsetTag, *entry.offset);
  for (const std::string& label : entry.labels) writer.add_bytes(kLabelTag, label);
  if (entry.split) writer.add_enum(kSplitTag, static_cast<int>(*entry.split));
  add_text(kGroupTag, entry.group);
  add_text(kReasonTag, entry.reason);
  add_text(kDetailTag, entry.detail);
  add_text(kContentTag, entry.content);
  add_text(kColumnsTag, entry.columns);
  for (const std::string& label : entry.lost_labels) writer.add_bytes(kLostLabelTag, label);
  if (entry.from_later_source) writer.add_bool(kLaterTag, true);
  if (entry.prefix_size > 0) writer.add_uint32(kPrefixSizeTag, entry.prefix_size);
  if (entry.outlasts_ignore) writer.add_bool(kOutlastsTag, true);
  add_text(kFaultTag, entry.fault);
  if (entry.crc32c) writer.add_fixed32(kCrc32cTag, *entry.crc32c);
  return bytes;
}

Entry DecodeEntry(std::string_view bytes) {
  Entry entry;
  for (protozero::pbf_reader reader(bytes.data(), bytes.size()); reader.next();) {
    // clang-format off
    switch (reader.tag()) {
      case kKindTag:      entry.kind = static_cast<EntryKind>(reader.get_enum()); break;
      case kNameTag:      entry.name = reader.get_bytes(); break;
      case kPathTag:      entry.path = reader.get_bytes(); break;
      case kRootTag:      entry.path = reader.get_bytes() + entry.name; break;
      case kVersionTag:   entry.version = reader.get_bytes(); break;
      case kSizeTag:      entry.size = reader.get_uint64(); break;
      case kOffsetTag:    entry.offset = reader.get_uint64(); break;
      case kLabelTag:     entry.labels.push_back(reader.get_bytes()); break;
      case kSplitTag:     entry.split = dataset::kSplits.at(reader.get_enum()); break;
      case kGroupTag:     entry.group = reader.get_bytes(); break;
      case kReasonTag:    entry.reason = reader.get_bytes(); break;
      case kDetailTag:    entry.detail = reader.get_bytes(); break;
      case kContentTag:   entry.content = reader.get_bytes(); break;
      case kColumnsTag:   entry.columns = reader.get_bytes(); break;
      case kLostLabelTag: entry.lost_labels.push_back(reader.get_bytes()); break;
      case kLaterTag:     entry.from_later_source = reader.get_bool(); break;
      case kPrefixSizeTag: entry.prefix_size = reader.get_uint32(); break;
      case kOutlastsTag:  entry.outlasts_ignore = reader.get_bool(); break;
      case kFaultTag:     entry.fault = reader.get_bytes(); break;
      case kCrc32cTag:    entry.crc32c = reader.get_fixed32(); break;
      default: throw Error(ErrorKind::kData, "an entry was encoded by another build of Shardline");
    }
    // clang-format on
  }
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
