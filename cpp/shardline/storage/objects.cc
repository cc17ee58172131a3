#include "shardline/storage/objects.h"

#include <utility>

#include "shardline/base/hash.h"
#include "shardline/base/text/text.h"

namespace shardline::storage {
namespace {

class ReplacingInTwoSteps final : public Writer {
 public:
  ReplacingInTwoSteps(Storage& storage, std::string path, std::optional<std::string> version)
      : storage_(storage), path_(std::move(path)), version_(std::move(version)) {}

  void Append(std::string_view bytes) override { bytes_ += bytes; }

  ObjectInfo Publish() override {
    RequireVersion(storage_, path_, version_);
    storage_.Delete(path_);
    return WriteObject(storage_, path_, bytes_);
  }

 private:
  Storage& storage_;
  const std::string path_;
  const std::optional<std::string> version_;
  std::string bytes_;
};

}  // namespace

std::unique_ptr<Writer> Storage::Replace(const std::string& path,
                                         const std::optional<std::string>& version) {
  return std::make_unique<ReplacingInTwoSteps>(*this, path, version);
}

std::optional<std::string> ReadIfPresent(Storage& storage, const std::string& path) {
  try {
    return storage.Read({.path = path}).get();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kNotFound) throw;
    return std::nullopt;
  }
}

ObjectInfo WriteObject(Storage& storage, const std::string& path, std::string_view bytes) {
  const auto writer = storage.Create(path);
  writer->Append(bytes);
  return writer->Publish();
}

bool TryWriteObject(Storage& storage, const std::string& path, std::string_view bytes) {
  try {
    WriteObject(storage, path, bytes);
    return true;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kAlreadyExists) throw;
    return false;
  }
}

ObjectInfo ReplaceObject(Storage& storage, const std::string& path, std::string_view bytes) {
  const auto writer = storage.Replace(path, std::nullopt);
  writer->Append(bytes);
  return writer->Publish();
}

Error ChangedError(std::string_view path) {
  return {ErrorKind::kChanged, "{} changed while it was in use", Printable(path)};
}

Error AlreadyExistsError(std::string_view path) {
  return {ErrorKind::kAlreadyExists, "{} already exists, with other content", Printable(path)};
}

void RequireVersion(Storage& storage, const std::string& path,
                    const std::optional<std::string>& version) {
  if (!version || storage.Stat(path).value_or(ObjectInfo()).version == *version) return;
  throw ChangedError(path);
}

void ForEachObject(Storage& storage, const ListRequest& request,
                   const std::function<void(ObjectInfo&&)>& visit) {
  const auto listing = storage.List(request);
  while (auto page = listing->Next()) {
    for (ObjectInfo& object : page->objects) visit(std::move(object));
  }
}

BlockReader::BlockReader(Storage& storage, ObjectInfo object)
    : storage_(storage), object_(std::move(object)) {}

BlockReader::BlockReader(Storage& storage, const ObjectInfo& object, std::uint64_t offset)
    : storage_(storage), object_{object.path, object.size, object.version}, requested_(offset) {}

std::string BlockReader::Next() {
  constexpr std::uint64_t kBlockBytes = 4 << 20;
  constexpr std::size_t kBlocksAhead = 3;
  for (; ahead_.size() < kBlocksAhead && requested_ < object_.size; requested_ += kBlockBytes) {
    ahead_.push_back(storage_.Read({object_.path, object_.version, requested_, kBlockBytes}));
  }
  if (ahead_.empty()) return {};
  std::future<std::string> block = std::move(ahead_.front());
  ahead_.pop_front();
  std::string bytes = block.get();
  if (object_.crc32c) {
    crc32c_ = Crc32c(bytes, crc32c_);
    if (ahead_.empty() && crc32c_ != *object_.crc32c) {
      throw Error(
          ErrorKind::kIo,
          "cannot read {}: the bytes received fail their CRC32C. Run the same command again",
          Printable(object_.path));
    }
  }
  return bytes;
}

std::uint32_t ChecksumOf(Storage& storage, const ObjectInfo& object) {
  if (object.crc32c) return *object.crc32c;
  BlockReader reader(storage, object);
  std::uint32_t crc32c = 0;
  for (std::string block; !(block = reader.Next()).empty();) crc32c = Crc32c(block, crc32c);
  return crc32c;
}

void Storage::Copy(const std::string& from, const std::string& to) {
  const std::optional<ObjectInfo> source = Stat(from);
  if (!source) throw Error(ErrorKind::kNotFound, "cannot copy {}: it is gone", Printable(from));
  const std::unique_ptr<Writer> writer = Replace(to, std::nullopt);
  BlockReader reader(*this, *source);
  for (std::string block; !(block = reader.Next()).empty();) writer->Append(block);
  writer->Publish();
}

}  // namespace shardline::storage
