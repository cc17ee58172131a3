#include "shardline/pack/writing/converter.h"

#include <algorithm>
#include <utility>

#include "shardline/base/error.h"
#include "shardline/base/text/text.h"
#include "shardline/base/threads/cores.h"
#include "shardline/image/prepare/metadata.h"
#include "shardline/image/prepare/prepare.h"
#include "shardline/pack/writing/sources_file.h"
#include "shardline/record/framing.h"
#include "shardline/storage/paths/path.h"

namespace shardline::pack {
namespace {

Converted Rejected(const source::Entry& entry, std::string_view reason, std::string detail) {
  return {.rejection = Rejection{entry.name, std::string(reason), std::move(detail)}};
}

Converted Changed(const source::Entry& entry) {
  return Rejected(entry, kChangedReason, "it was changed or removed after it was listed");
}

// A failure that concerns this image alone is a rejection. Any other stops the job.
Converted RejectedOrThrow(const source::Entry& entry, const Error& error) {
  if (error.kind() == ErrorKind::kChanged || error.kind() == ErrorKind::kNotFound) {
    return Changed(entry);
  }
  // Only an object stored gzip-encoded can be malformed before we have its bytes.
  if (error.kind() == ErrorKind::kData) {
    return Rejected(entry, image::reason::kCorrupt, "its gzip encoding is damaged or too large");
  }
  // A bucket's refusal is about our credentials, not about this image.
  if (error.kind() == ErrorKind::kPermission && storage::Scheme(entry.path).empty()) {
    return Rejected(entry, kUnreadableReason, "permission to read it was denied");
  }
  throw Error(error.kind(), "while packing {}: {}", Printable(entry.name), error.what());
}

bool WorthReading(const source::Entry& entry) {
  return entry.kind == source::EntryKind::kImage && entry.size <= image::kMaxFileBytes;
}

bool IsUnindexed(const dataset::ImageRecord& record) {
  return record.format == image::Format::kJpeg && record.jpeg_index.empty();
}

}  // namespace

std::future<std::string> FetchImage(storage::Storage& storage, const source::Entry& entry) {
  if (!WorthReading(entry) || !entry.content.empty()) return {};
  if (!entry.offset) {
    return storage.Read({.path = entry.path, .version = entry.version, .may_be_deferred = true});
  }
  return storage.Read({.path = entry.path, .offset = *entry.offset, .length = entry.size});
}

Converter::Converter(storage::Storage& storage, const Plan& plan)
    : storage_(storage), plan_(plan), threads_(ThreadCount(plan.options.threads)), pool_(threads_) {
  for (std::int64_t id = 0; id < std::ssize(plan.classes); ++id) class_ids_[plan.classes[id]] = id;
  if (plan.reuses) earlier_.emplace(storage, plan);
}

std::future<Converted> Converter::Start(source::Entry entry) {
  std::optional<EarlierInput> earlier;
  if (earlier_ && WorthReading(entry)) earlier = earlier_->Find(entry);
  std::future<std::string> read;
  if (!earlier) {
    read = FetchImage(storage_, entry);
  } else if (earlier->rejection == nullptr) {
    read = storage_.Read(
        {*earlier->records_file, *earlier->records_version, earlier->offset, earlier->size});
  }
  return pool_.Submit([this, earlier, entry = std::move(entry), read = std::move(read)]() mutable {
    Converted converted =
        earlier ? Reuse(entry, *earlier, std::move(read)) : Convert(entry, std::move(read));
    converted.sources_line =
        SourcesLine(entry, converted.rejection, converted.conversion, plan_.options);
    return converted;
  });
}

Converted Converter::Reuse(source::Entry& entry, const EarlierInput& earlier,
                           std::future<std::string> read) {
  if (earlier.rejection != nullptr) return {.rejection = *earlier.rejection};
  try {
    std::string frame = read.get();
    dataset::ImageRecord record =
        dataset::ParseRecord(record::Payload(frame), earlier_->manifest());
    const bool may_recode = PixelOptions(plan_.options).baseline && IsUnindexed(record);
    if (record.filename == entry.name && !may_recode &&
        (earlier.screened || !MayBeRuined(record, *earlier.conversion))) {
      record.encoded = ToStore(
          std::span(frame).subspan(record.encoded.data() - frame.data(), record.encoded.size()),
          record.jpeg_index);
      Converted converted = Label(entry, record, *earlier.conversion);
      converted.reused = true;
      return converted;
    }
  } catch (const Error& error) {
    const bool is_gone =
        error.kind() == ErrorKind::kNotFound || error.kind() == ErrorKind::kChanged;
    if (!is_gone && error.kind() != ErrorKind::kData) throw;
    earlier_->RequireUnchanged();
  }
  // The earlier record is damaged, or may be bettered.
  return Convert(entry, FetchImage(storage_, entry));
}

Converted Converter::Convert(source::Entry& entry, std::future<std::string> read) {
  if (entry.kind != source::EntryKind::kImage) return Rejected(entry, entry.reason, entry.detail);
  if (!WorthReading(entry)) {
    return Rejected(entry, "too_large",
                    fmt::format("the file has {}; the limit is 256 MB", FormatBytes(entry.size)));
  }
  try {
    std::string file = read.valid() ? read.get() : std::move(entry.content);
    if (entry.offset && source::VersionOfContent(file) != entry.version) return Changed(entry);
    return MakeRecord(entry, std::move(file));
  } catch (const image::Ruined& ruined) {
    return {.rejection = Rejection{entry.name, ruined.reason(), ruined.what(), ruined.losses()}};
  } catch (const image::BadImage& bad) {
    return Rejected(entry, bad.reason(), bad.what());
  } catch (const Error& error) {
    return RejectedOrThrow(entry, error);
  }
}

Converted Converter::MakeRecord(const source::Entry& entry, std::string file) {
  image::Prepared prepared =
      image::Prepare(std::move(file), PixelOptions(plan_.options), decoding_);
  Converted converted = Label(entry,
                              {.encoded = ToStore(prepared.encoded, prepared.jpeg_index),
                               .format = prepared.format,
                               .size = prepared.size,
                               .channels = prepared.channels,
                               .jpeg_index = prepared.jpeg_index},
                              prepared.conversion);
  converted.losses = prepared.losses;
  return converted;
}

std::string_view Converter::ToStore(std::span<char> encoded, std::string_view jpeg_index) const {
  if (plan_.options.keep_metadata) return {encoded.data(), encoded.size()};
  return image::StripMetadata(encoded, jpeg_index);
}

// Frames the record's image under the entry's name and labels.
Converted Converter::Label(const source::Entry& entry, dataset::ImageRecord record,
                           std::string_view conversion) const {
  record.filename = entry.name;
  record.labels.clear();
  record.label_names.clear();
  for (const std::string& label : entry.labels) record.labels.push_back(class_ids_.at(label));
  std::ranges::sort(record.labels);
  for (const std::int64_t id : record.labels) record.label_names.emplace_back(plan_.classes[id]);

  const std::string example = dataset::EncodeRecord(record);
  if (example.size() > record::kMaxPayloadBytes) {
    return Rejected(entry, "too_large", "its record would pass the limit of 512 MB; use --resize");
  }
  return {.frame = record::Frame(example),
          .labels = std::move(record.labels),
          .size = record.size,
          .conversion = conversion,
          .unindexed = IsUnindexed(record)};
}

}  // namespace shardline::pack
