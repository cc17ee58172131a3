#include "shardline/source/archives/relay.h"

#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include <algorithm>

#include "shardline/base/error.h"
#include "shardline/base/text/text.h"
#include "shardline/image/image.h"
#include "shardline/source/listing/entry_codec.h"

namespace shardline::source {
namespace {

// A number says whose image the entries after it get.
enum RelayTag : std::uint8_t { kMemberNumber = 1, kRelayedEntry };

}  // namespace

void ArchiveRelay::Add(Entry entry) {
  constexpr std::size_t kPartBytes = 4 << 20;
  const bool is_read = entry.kind == EntryKind::kImage && entry.size <= image::kMaxFileBytes;
  if (const ArchiveView::File* file = is_read ? view_.Find(entry.path) : nullptr) {
    entry.path = file->archive->path;
    if (file->version.empty()) {
      waiting_[file->archive].emplace_back(file->member.number, EncodeEntry(entry));
      return;
    }
    entry.version = file->version;
    entry.crc32c = file->crc32c;
    entry.offset = file->member.offset;
  }
  if (ready_.empty() || ready_.back().size() > kPartBytes) ready_.emplace_back();
  AddToBatch(ready_.back(), entry);
}

std::optional<Slice> ArchiveRelay::NextSlice() {
  Slice slice;
  if (!waiting_.empty()) {
    auto node = waiting_.extract(waiting_.begin());
    std::ranges::sort(node.mapped());
    slice.file = *node.key();
    protozero::pbf_writer writer(slice.payload);
    for (const auto& [number, entry] : node.mapped()) {
      writer.add_uint64(kMemberNumber, number);
      writer.add_bytes(kRelayedEntry, entry);
    }
    return slice;
  }
  if (ready_.empty()) return std::nullopt;
  slice.payload = std::move(ready_.front());
  ready_.pop_front();
  return slice;
}

void ArchiveRelay::List(storage::Storage& storage, const Slice& slice,
                        const std::function<void(Entry&&)>& emit) {
  if (!slice.file) {
    for (Entry& entry : DecodeBatch(slice.payload)) emit(std::move(entry));
    return;
  }
  ArchiveReader archive(storage, *slice.file);
  std::optional<std::uint64_t> reached;
  Entry image;  // Links make several entries of one member.
  for (protozero::pbf_reader reader(slice.payload); reader.next();) {
    if (reader.tag() == kMemberNumber) {
      const std::uint64_t number = reader.get_uint64();
      if (reached == number) continue;
      while (reached != number) reached = archive.Next().value().number;
      archive.Attach(image = {});
      continue;
    }
    Entry entry = DecodeEntry(reader.get_bytes());
    entry.version = image.version;
    entry.crc32c = image.crc32c;
    entry.offset = image.offset;
    entry.content = image.content;
    if (image.kind == EntryKind::kRejected) RejectAsDamaged(entry);
    emit(std::move(entry));
  }
}

}  // namespace shardline::source
