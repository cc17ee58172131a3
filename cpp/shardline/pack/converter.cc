#include "shardline/pack/converter.h"

#include <algorithm>
#include <utility>

#include "shardline/base/cores.h"
#include "shardline/base/error.h"
#include "shardline/base/text.h"
#include "shardline/dataset/image_record.h"
#include "shardline/image/prepare.h"
#include "shardline/pack/sources_file.h"
#include "shardline/record/framing.h"
#include "shardline/storage/path.h"

namespace shardline::pack {
namespace {

Outcome Rejected(const source::Entry& entry, std::string_view reason, std::string detail) {
  return {.rejection = Rejection{entry.name, std::string(reason), std::move(detail)}};
}

bool WorthReading(const source::Entry& entry) {
  return entry.kind == source::EntryKind::kImage && entry.size <= image::kMaxFileBytes;
}

}  // namespace

Converter::Converter(storage::Storage& storage, const Plan& plan)
    : storage_(storage), plan_(plan), threads_(ThreadCount(plan.options.threads)), pool_(threads_) {
  for (std::int64_t id = 0; id < std::ssize(plan.classes); ++id) class_ids_[plan.classes[id]] = id;
}

std::future<Outcome> Converter::Start(source::Entry entry) {
  std::future<std::string> read;
  if (WorthReading(entry)) {
    storage::ReadRequest request{entry.path, entry.version, entry.offset.value_or(0)};
    if (entry.offset) request.length = entry.size;
    read = storage_.Read(request);
  }
  return pool_.Submit([this, entry = std::move(entry), read = std::move(read)]() mutable {
    Outcome outcome = Convert(entry, read);
    outcome.sources_line = SourcesLine(entry, outcome.rejection, outcome.conversion);
    return outcome;
  });
}

Outcome Converter::Convert(const source::Entry& entry, std::future<std::string>& read) {
  if (entry.kind != source::EntryKind::kImage) return Rejected(entry, entry.reason, entry.detail);
  if (!WorthReading(entry)) {
    return Rejected(entry, "too_large",
                    fmt::format("the file has {}; the limit is 256 MB", FormatBytes(entry.size)));
  }
  try {
    return MakeRecord(entry, read.get());
  } catch (const image::BadImage& bad) {
    return Rejected(entry, bad.reason(), bad.what());
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kChanged || error.kind() == ErrorKind::kNotFound) {
      return Rejected(entry, kChangedReason, "it was changed or removed after it was listed");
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
}

Outcome Converter::MakeRecord(const source::Entry& entry, std::string file) {
  const Options& options = plan_.options;
  const image::Prepared prepared = image::Prepare(
      std::move(file),
      {.resize = options.resize.value_or(0), .format = options.format, .quality = options.quality},
      decoding_);

  dataset::ImageRecord record{.encoded = prepared.encoded,
                              .format = prepared.format,
                              .size = prepared.size,
                              .channels = prepared.channels,
                              .filename = entry.name,
                              .jpeg_index = prepared.jpeg_index};
  for (const std::string& label : entry.labels) record.labels.push_back(class_ids_.at(label));
  std::ranges::sort(record.labels);
  for (const std::int64_t id : record.labels) record.label_names.emplace_back(plan_.classes[id]);

  const std::string example = dataset::EncodeRecord(record);
  if (example.size() > record::kMaxPayloadBytes) {
    return Rejected(entry, "too_large", "its record would pass the limit of 512 MB; use --resize");
  }
  return {.frame = record::Frame(example),
          .labels = std::move(record.labels),
          .size = prepared.size,
          .conversion = prepared.conversion};
}

}  // namespace shardline::pack
