#include "shardline/dataset/foreign/record_file.h"

#include <utility>

#include "shardline/base/text/text.h"
#include "shardline/dataset/format/layout.h"
#include "shardline/record/framing.h"
#include "shardline/storage/objects.h"
#include "shardline/storage/paths/glob.h"
#include "shardline/storage/paths/path.h"

namespace shardline::dataset {

RecordFile::RecordFile(storage::Storage& storage, storage::ObjectInfo file)
    : path_(file.path), frames_(storage, std::move(file), FrameStream::Compression::kDetect) {}

std::optional<std::string_view> RecordFile::Next() {
  try {
    const std::optional<std::string_view> frame = frames_.Next();
    return frame ? std::optional(record::UncheckedPayload(*frame)) : std::nullopt;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kData) throw;
    if (frames_.recognised()) throw Damage(error.what());
    throw Damage(fmt::format("{}, so this may not be a TFRecord file", error.what()));
  }
}

void RecordFile::ForEachFeature(std::string_view payload,
                                const std::function<void(const record::Feature&)>& visit) const {
  try {
    record::ForEachFeature(payload, visit);
  } catch (const Error& error) {
    throw Damage(error.what());
  }
}

Error RecordFile::Damage(std::string_view cause) const {
  return {ErrorKind::kData,
          "{} at offset {}{}: {}",
          Printable(path_),
          offset(),
          compressed() ? " once decompressed" : "",
          cause};
}

bool IsSideFile(const storage::ObjectInfo& file) {
  const auto ends_with = [&](std::string_view end) { return file.path.ends_with(end); };
  return ends_with(".json") || ends_with(".jsonl") || ends_with(".txt") || ends_with(".idx") ||
         ends_with(".index");
}

bool HoldsRecords(storage::Storage& storage, const storage::ObjectInfo& file) {
  if (IsSideFile(file)) return false;
  if (AsciiLower(storage::NameOf(file.path)).find(".tfrec") != std::string::npos) return true;
  const std::string start = storage.Read({.path = file.path, .length = record::kHeaderBytes}).get();
  if (!StartsCompressed(start)) return record::StartsWithFrame(start);
  try {
    return RecordFile(storage, file).Next().has_value();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kData) throw;
    return false;
  }
}

std::vector<storage::ObjectInfo> FindRecordFiles(storage::Storage& storage,
                                                 const std::string& path) {
  std::vector<storage::ObjectInfo> files;
  const std::string folder = storage::AsFolder(path);
  if (storage.Stat(storage::Join(path, kTfdsInfoFile))) {
    storage::ForEachObject(storage, {.prefix = folder, .recursive = false}, [&](auto&& file) {
      if (file.path.find(".tfrecord", folder.size()) != std::string::npos) files.push_back(file);
    });
    std::erase_if(files, IsSideFile);
    return files;
  }
  if (!storage::HasWildcard(path)) return {};
  const auto inside = storage.List({.prefix = folder, .recursive = false, .page_size = 1})->Next();
  if (inside && !(inside->objects.empty() && inside->folders.empty())) return {};

  files = storage::Glob(storage, path);
  std::erase_if(files, IsSideFile);
  if (files.empty()) throw Error(ErrorKind::kNotFound, "no file matches {}", Printable(path));
  return files;
}

}  // namespace shardline::dataset
