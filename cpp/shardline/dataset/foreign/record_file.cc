#include "shardline/dataset/foreign/record_file.h"

#define ZLIB_CONST
#include <zlib.h>

#include <new>
#include <utility>

#include "shardline/base/text.h"
#include "shardline/dataset/layout.h"
#include "shardline/record/framing.h"
#include "shardline/storage/glob.h"
#include "shardline/storage/path.h"

namespace shardline::dataset {
namespace {

bool StartsWithFrame(std::string_view bytes) {
  try {
    return record::FrameSize(bytes) > 0;
  } catch (const Error&) {
    return false;
  }
}

bool StartsCompressed(std::string_view bytes) {
  if (bytes.size() < 2 || StartsWithFrame(bytes)) return false;
  const unsigned header =
      static_cast<std::uint8_t>(bytes[0]) << 8 | static_cast<std::uint8_t>(bytes[1]);
  return header == 0x1f8b || (header >> 8 == 0x78 && header % 31 == 0);
}

}  // namespace

class RecordFile::Inflater {
 public:
  explicit Inflater(std::string first_block) : block_(std::move(first_block)) {
    constexpr int kGzipOrZlib = 32;
    if (inflateInit2(&stream_, MAX_WBITS + kGzipOrZlib) != Z_OK) throw std::bad_alloc();
    OfferBlock();
  }
  ~Inflater() { inflateEnd(&stream_); }
  Inflater(const Inflater&) = delete;
  Inflater& operator=(const Inflater&) = delete;

  // Empty at the end. Throws kData.
  std::string Next(storage::BlockReader& blocks) {
    std::string piece(256 << 10, '\0');
    stream_.next_out = reinterpret_cast<Bytef*>(piece.data());
    stream_.avail_out = piece.size();
    while (stream_.avail_out == piece.size()) {
      if (stream_.avail_in == 0) {
        block_ = blocks.Next();
        OfferBlock();
      }
      if (member_ended_ && block_.empty()) break;
      if (member_ended_) inflateReset(&stream_);
      const int status = inflate(&stream_, Z_NO_FLUSH);
      member_ended_ = status == Z_STREAM_END;
      if (status != Z_OK && !member_ended_) {
        throw Error(ErrorKind::kData, "its compression is damaged or cut short");
      }
    }
    piece.resize(piece.size() - stream_.avail_out);
    return piece;
  }

 private:
  void OfferBlock() {
    stream_.next_in = reinterpret_cast<const Bytef*>(block_.data());
    stream_.avail_in = block_.size();
  }

  z_stream stream_ = {};
  std::string block_;
  bool member_ended_ = false;
};

RecordFile::RecordFile(storage::Storage& storage, storage::ObjectInfo file)
    : path_(file.path), blocks_(storage, std::move(file)), buffer_(blocks_.Next()) {
  if (StartsCompressed(buffer_)) inflater_ = std::make_unique<Inflater>(std::exchange(buffer_, {}));
  unread_ = buffer_;
}

RecordFile::~RecordFile() = default;

void RecordFile::Fill(std::size_t wanted) {
  while (unread_.size() < wanted) {
    const std::string more = inflater_ ? inflater_->Next(blocks_) : blocks_.Next();
    if (more.empty()) return;
    buffer_.erase(0, buffer_.size() - unread_.size());
    unread_ = buffer_ += more;
  }
}

std::optional<std::string_view> RecordFile::Next() {
  offset_ = next_offset_;
  try {
    Fill(record::kHeaderBytes);
    if (unread_.empty()) return std::nullopt;
    const std::size_t size = record::FrameSize(unread_);
    Fill(size);
    const std::string_view payload = record::Payload(unread_);
    unread_.remove_prefix(size);
    next_offset_ += size;
    return payload;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kData) throw;
    if (offset_ > 0 || StartsWithFrame(unread_)) throw Damage(error.what());
    throw Damage(fmt::format("{}, so this may not be a TFRecord file", error.what()));
  }
}

Error RecordFile::Damage(std::string_view cause) const {
  return {ErrorKind::kData,
          "{} at offset {}{}: {}",
          Printable(path_),
          offset_,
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
  if (!StartsCompressed(start)) return StartsWithFrame(start);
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
