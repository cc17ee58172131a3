#include "shardline/pack/entry_codec.h"

#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include "shardline/base/error.h"

namespace shardline::pack {
namespace {

enum EntryField : std::uint8_t {
  kKindField = 1,
  kNameField,
  kPathField,
  kRootField,  // Instead of the path, when that is this followed by the name.
  kVersionField,
  kSizeField,
  kOffsetField,
  kLabelField,
  kSplitField,
  kGroupField,
  kReasonField,
  kDetailField,
  kContentField,
};

}  // namespace

std::string EncodeEntry(const source::Entry& entry) {
  std::string bytes;
  protozero::pbf_writer writer(bytes);
  const auto add_text = [&](EntryField field, const std::string& text) {
    if (!text.empty()) writer.add_bytes(field, text);
  };
  if (entry.kind != source::EntryKind::kImage) {
    writer.add_enum(kKindField, static_cast<int>(entry.kind));
  }
  add_text(kNameField, entry.name);
  if (entry.path.ends_with(entry.name)) {
    writer.add_bytes(kRootField, entry.path.data(), entry.path.size() - entry.name.size());
  } else {
    add_text(kPathField, entry.path);
  }
  add_text(kVersionField, entry.version);
  writer.add_uint64(kSizeField, entry.size);
  if (entry.offset) writer.add_uint64(kOffsetField, *entry.offset);
  for (const std::string& label : entry.labels) writer.add_bytes(kLabelField, label);
  if (entry.split) writer.add_enum(kSplitField, static_cast<int>(*entry.split));
  add_text(kGroupField, entry.group);
  add_text(kReasonField, entry.reason);
  add_text(kDetailField, entry.detail);
  add_text(kContentField, entry.content);
  return bytes;
}

source::Entry DecodeEntry(std::string_view bytes) {
  source::Entry entry;
  for (protozero::pbf_reader reader(bytes.data(), bytes.size()); reader.next();) {
    // clang-format off
    switch (reader.tag()) {
      case kKindField:    entry.kind = static_cast<source::EntryKind>(reader.get_enum()); break;
      case kNameField:    entry.name = reader.get_bytes(); break;
      case kPathField:    entry.path = reader.get_bytes(); break;
      case kRootField:    entry.path = reader.get_bytes() + entry.name; break;
      case kVersionField: entry.version = reader.get_bytes(); break;
      case kSizeField:    entry.size = reader.get_uint64(); break;
      case kOffsetField:  entry.offset = reader.get_uint64(); break;
      case kLabelField:   entry.labels.push_back(reader.get_bytes()); break;
      case kSplitField:   entry.split = dataset::kSplits.at(reader.get_enum()); break;
      case kGroupField:   entry.group = reader.get_bytes(); break;
      case kReasonField:  entry.reason = reader.get_bytes(); break;
      case kDetailField:  entry.detail = reader.get_bytes(); break;
      case kContentField: entry.content = reader.get_bytes(); break;
      default: throw Error(ErrorKind::kData, "an entry was encoded by another build of Shardline");
    }
    // clang-format on
  }
  return entry;
}

}  // namespace shardline::pack
