#include "shardline/dataset/foreign/examine.h"

#include <algorithm>
#include <mutex>

#include "shardline/base/json/json.h"
#include "shardline/base/threads/cores.h"
#include "shardline/base/threads/thread_pool.h"
#include "shardline/dataset/foreign/record_file.h"
#include "shardline/image/codecs/decoder.h"

namespace shardline::dataset {
namespace {

void AddCounts(KeyCounts& counts, const KeyCounts& more) {
  counts.fewest_values =
      counts.records == 0 ? more.fewest_values : std::min(counts.fewest_values, more.fewest_values);
  counts.most_values = std::max(counts.most_values, more.most_values);
  counts.records += more.records;
}

void DecodeImages(const RecordFile& file, const record::Feature& feature, Examination& found) {
  for (const std::string_view value : feature.bytes) {
    if (!image::LooksLikeImage(value)) continue;
    try {
      image::Sniff(value).decode(value, {});
      ++found.decoded;
    } catch (const image::BadImage& bad) {
      throw file.Damage(fmt::format("{} does not decode: {}", Printable(feature.key), bad.what()));
    }
  }
}

void ExamineRecord(const RecordFile& file, std::string_view payload, bool decode,
                   Examination& found) {
  ++found.records;
  std::vector<record::Feature> features;
  try {
    record::ForEachFeature(payload, [&](const auto& feature) { features.push_back(feature); });
  } catch (const Error&) {
    ++found.other_records;
    return;
  }
  for (const record::Feature& feature : features) {
    const std::uint64_t values = feature.bytes.size() + feature.ints.size() + feature.floats.size();
    AddCounts(found.keys[{std::string(feature.key), feature.type}], {1, values, values});
    if (decode) DecodeImages(file, feature, found);
  }
}

Examination ExamineFile(storage::Storage& storage, const storage::ObjectInfo& object, bool decode,
                        Progress& progress) {
  Examination found{.files = 1, .bytes = object.size};
  std::uint64_t reported = 0;
  const auto reach = [&](std::uint64_t offset) {
    progress.Advance(offset - std::exchange(reported, offset));
  };
  try {
    RecordFile file(storage, object);
    found.compressed_files = file.compressed() ? 1 : 0;
    while (const auto payload = file.Next()) {
      ExamineRecord(file, *payload, decode, found);
      reach(std::clamp(file.stored_offset(), reported, object.size));
    }
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kData) throw;
    found.problems.emplace_back(error.what());
  }
  reach(object.size);  // What follows any damage is never read.
  return found;
}

std::string_view TypeName(record::FeatureType type) {
  constexpr std::array<std::string_view, 4> kNames{"none", "bytes", "float", "int64"};
  return kNames[static_cast<std::size_t>(type)];
}

}  // namespace

Examination Examine(storage::Storage& storage, const std::vector<storage::ObjectInfo>& files,
                    const VerifyOptions& options, Progress& progress) {
  // Nothing says how many records such files hold.
  std::uint64_t bytes = 0;
  for (const storage::ObjectInfo& file : files) bytes += file.size;
  progress.BeginBytes("Reading", bytes);

  Examination all;
  std::mutex mutex;
  ParallelFor(files.size(), ThreadCount(options.threads), [&](std::size_t i) {
    const Examination one = ExamineFile(storage, files[i], options.decode, progress);
    const std::scoped_lock lock(mutex);
    for (const auto count :
         {&Examination::files, &Examination::compressed_files, &Examination::bytes,
          &Examination::records, &Examination::other_records, &Examination::decoded}) {
      all.*count += one.*count;
    }
    for (const auto& [key, counts] : one.keys) AddCounts(all.keys[key], counts);
    all.problems.insert(all.problems.end(), one.problems.begin(), one.problems.end());
  });
  std::ranges::sort(all.problems);
  return all;
}

Json ExaminationAsJson(const Examination& found) {
  Json keys = Json::array();
  for (const auto& [key, counts] : found.keys) {
    keys.push_back({{"key", EscapeBytes(key.first)},
                    {"type", TypeName(key.second)},
                    {"records", counts.records},
                    {"fewest_values", counts.fewest_values},
                    {"most_values", counts.most_values}});
  }
  return {{"ok", found.problems.empty()},
          {"files", found.files},
          {"compressed_files", found.compressed_files},
          {"bytes", found.bytes},
          {"records", found.records},
          {"other_records", found.other_records},
          {"decoded", found.decoded},
          {"keys", keys},
          {"problems", found.problems}};
}

std::string ExaminationAsText(const Examination& found) {
  std::string text = fmt::format("{} in {}, {}", Counted(found.records, "record"),
                                 Counted(found.files, "TFRecord file"), FormatBytes(found.bytes));
  if (found.compressed_files > 0) text += fmt::format("; {} compressed", found.compressed_files);
  if (found.decoded > 0) text += fmt::format("; {} decoded", Counted(found.decoded, "image"));
  text += '\n';
  for (const auto& [key, counts] : found.keys) {
    const std::string least = counts.fewest_values == counts.most_values
                                  ? ""
                                  : fmt::format("{} to ", FormatCount(counts.fewest_values));
    text +=
        fmt::format("  {:<28} {:<6} {}{} in {}\n", Printable(key.first), TypeName(key.second),
                    least, Counted(counts.most_values, "value"), Counted(counts.records, "record"));
  }
  if (found.other_records > 0) {
    text += fmt::format("  {} no tf.train.Example\n",
                        Counted(found.other_records, "record is", "records are"));
  }
  return text;
}

}  // namespace shardline::dataset
