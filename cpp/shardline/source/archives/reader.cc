#include "shardline/source/archives/reader.h"

#include <archive.h>
#include <archive_entry.h>

#include <algorithm>
#include <clocale>
#include <cstdio>
#include <exception>
#include <filesystem>
#include <string_view>
#include <utility>

#include "shardline/base/error.h"
#include "shardline/base/hash.h"
#include "shardline/base/text/text.h"
#include "shardline/image/image.h"
#include "shardline/source/text/encoding.h"
#include "shardline/storage/objects.h"
#include "shardline/storage/paths/path.h"

namespace shardline::source {

// An object as libarchive reads it.
class SeekableObject {
 public:
  SeekableObject(storage::Storage& storage, const storage::ObjectInfo& object)
      : storage_(storage), object_(object) {}

  static la_ssize_t Read(archive* /*unused*/, void* self, const void** bytes) {
    auto& object = *static_cast<SeekableObject*>(self);
    try {
      const std::string_view next = object.NextBytes();
      *bytes = next.data();
      return std::ssize(next);
    } catch (...) {
      object.failure_ = std::current_exception();  // It must not unwind through C.
      return ARCHIVE_FATAL;
    }
  }

  static la_int64_t Seek(archive* /*unused*/, void* self, la_int64_t offset, int whence) {
    auto& object = *static_cast<SeekableObject*>(self);
    const std::uint64_t from = whence == SEEK_END ? object.object_.size : object.position_;
    const std::uint64_t target = (whence == SEEK_SET ? 0 : from) + offset;
    if (target > object.object_.size) return ARCHIVE_FAILED;
    object.position_ = target;
    return static_cast<la_int64_t>(target);
  }

  void RethrowFailure() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  std::string_view NextBytes() {
    constexpr std::uint64_t kLongestGapRead = 16 << 20;  // A request costs about as much.
    if (position_ == object_.size) return {};
    if (!blocks_ || position_ < start_ || position_ > start_ + block_.size() + kLongestGapRead) {
      blocks_.emplace(storage_, object_, start_ = position_);
      block_.clear();
    }
    while (position_ >= start_ + block_.size()) {
      start_ += block_.size();
      block_ = blocks_->Next();
      if (block_.empty()) return {};
    }
    const std::string_view rest = std::string_view(block_).substr(position_ - start_);
    position_ += rest.size();
    return rest;
  }

  storage::Storage& storage_;
  const storage::ObjectInfo& object_;
  std::optional<storage::BlockReader> blocks_;
  std::string block_;
  std::uint64_t start_ = 0;  // Of the block.
  std::uint64_t position_ = 0;
  std::exception_ptr failure_;
};

using ArchiveHandle = std::unique_ptr<archive, decltype(&archive_read_free)>;

namespace {

ArchiveHandle NewArchiveHandle() { return {archive_read_new(), archive_read_free}; }

}  // namespace

// A tar file's bytes, inflated if they are compressed. They pass through here because libarchive
// takes any block of zeros, or none at all, for the end of a tar, and does not look further.
class TarStream {
 public:
  // False if the object is empty or cannot be inflated.
  bool Open(SeekableObject& bytes) {
    archive* const handle = handle_.get();
    archive_read_support_format_raw(handle);
    archive_read_support_filter_gzip(handle);
    archive_read_support_filter_bzip2(handle);
    archive_read_support_filter_xz(handle);
    archive_read_support_filter_zstd(handle);
    archive_entry* header = nullptr;
    return archive_read_open(handle, &bytes, nullptr, SeekableObject::Read, nullptr) ==
               ARCHIVE_OK &&
           archive_read_next_header(handle, &header) == ARCHIVE_OK;
  }

  static la_ssize_t Read(archive* tar, void* self, const void** bytes) {
    auto& stream = *static_cast<TarStream*>(self);
    std::size_t size = 0;
    la_int64_t offset = 0;
    const int status = archive_read_data_block(stream.handle_.get(), bytes, &size, &offset);
    if (status == ARCHIVE_EOF) return 0;
    if (status != ARCHIVE_OK) {
      archive_copy_error(tar, stream.handle_.get());
      return ARCHIVE_FATAL;
    }
    const std::string_view block(static_cast<const char*>(*bytes), size);
    const std::size_t last = block.find_last_not_of('\0');
    if (last != std::string_view::npos) stream.data_end_ = stream.size_ + last + 1;
    stream.size_ += size;
    return static_cast<la_ssize_t>(size);
  }

  bool is_compressed() const {
    return archive_filter_code(handle_.get(), 0) != ARCHIVE_FILTER_NONE;
  }

  // How far into the object it has come.
  std::uint64_t position() const { return archive_filter_bytes(handle_.get(), -1); }

  // Of the bytes read so far: how many there are, and where the last that is not zero ends.
  std::uint64_t size() const { return size_; }
  std::uint64_t data_end() const { return data_end_; }

 private:
  const ArchiveHandle handle_ = NewArchiveHandle();
  std::uint64_t size_ = 0;
  std::uint64_t data_end_ = 0;
};

namespace {

// libarchive spells names in the thread's locale, which is ASCII unless a program has set it.
class Utf8Locale {
 public:
  Utf8Locale() : before_(uselocale(Get())) {}
  ~Utf8Locale() { uselocale(before_); }

 private:
  static locale_t Get() {
    static auto* const kLocale = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
    return kLocale;
  }

  locale_t before_;
};

// Where unpacking would put it: nothing leads out of the archive.
std::string Confined(const std::string& name) {
  return std::filesystem::path("/" + name).lexically_normal().relative_path();
}

}  // namespace

class ArchiveReader::Impl {
 public:
  Impl(storage::Storage& storage, storage::ObjectInfo object, const ArchiveReading& reading)
      : storage_(storage),
        object_(std::move(object)),
        as_read_(reading.as_read),
        bytes_(storage, object_) {
    const Utf8Locale locale;
    if (!OpenTar()) OpenZip(reading.encoding);
  }

  std::optional<Member> Next() {
    const Utf8Locale locale;
    while (true) {
      archive_entry* header = nullptr;
      const int status = archive_read_next_header(handle_.get(), &header);
      bytes_.RethrowFailure();
      if (status == ARCHIVE_EOF) {
        if (tar_ && !as_read_) CheckEndOfTar();
        return std::nullopt;
      }
      // libarchive has no status of its own for this.
      if (!tar_ && Cause().starts_with("Pathname cannot be converted")) throw Undecodable();
      if (status != ARCHIVE_OK && status != ARCHIVE_WARN) Fail();
      if (archive_entry_pathname(header) == nullptr) Fail();
      Describe(header);
      if (!member_.name.empty() && !member_.name.ends_with('/') &&
          (member_.link || archive_entry_filetype(header) == AE_IFREG)) {
        return member_;
      }
    }
  }

  std::optional<std::string> Content(std::uint64_t most) {
    // A byte more than it should have makes libarchive reach the checksum.
    std::string content(std::min(most, member_.size + 1), '\0');
    const la_ssize_t size = archive_read_data(handle_.get(), content.data(), content.size());
    bytes_.RethrowFailure();
    if (size < 0 && Cause().starts_with("Unsupported ZIP compression")) throw UnreadMethod();
    if (size == ARCHIVE_FATAL) Fail();
    if (std::cmp_greater(size, member_.size)) throw TooLarge();
    if (std::cmp_not_equal(size, std::min(most, member_.size))) return std::nullopt;
    content.resize(size);
    return content;
  }

  bool is_zip() const { return !tar_; }

  std::uint64_t Position() const {
    return tar_ ? tar_->position() : archive_filter_bytes(handle_.get(), -1);
  }

  void Attach(Entry& entry) {
    entry.size = member_.size;
    if (entry.size > image::kMaxFileBytes) return;  // Packing rejects it unread.
    std::optional<std::string> content = Content(UINT64_MAX);
    if (!content) return RejectAsDamaged(entry);
    entry.version = VersionOfContent(*content);
    entry.crc32c = Crc32c(*content);
    entry.path = object_.path;
    entry.offset = content->empty() ? 0 : member_.offset;
    if (!entry.offset) entry.content = *std::move(content);
  }

 private:
  bool OpenTar() {
    archive_read_support_format_tar(handle_.get());
    const bool is_tar =
        tar_.emplace().Open(bytes_) &&
        archive_read_open(handle_.get(), &*tar_, nullptr, TarStream::Read, nullptr) == ARCHIVE_OK;
    bytes_.RethrowFailure();
    return is_tar;
  }

  void OpenZip(const std::string& encoding) {
    handle_ = NewArchiveHandle();
    tar_.reset();
    archive* const handle = handle_.get();
    SeekableObject::Seek(handle, &bytes_, 0, SEEK_SET);
    // The streaming reader would miss what only a zip's directory says, and that it is cut short.
    archive_read_support_format_zip_seekable(handle);
    if (!encoding.empty() &&
        archive_read_set_format_option(handle, "zip", "hdrcharset", IconvName(encoding).c_str()) !=
            ARCHIVE_OK) {
      throw Error(ErrorKind::kUsage, "--encoding {} is unknown; `iconv --list` has the names",
                  Printable(encoding));
    }
    archive_read_set_callback_data(handle, &bytes_);
    archive_read_set_read_callback(handle, SeekableObject::Read);
    archive_read_set_seek_callback(handle, SeekableObject::Seek);
    if (archive_read_open1(handle) == ARCHIVE_OK) return;
    // The last of several parts has the name of the whole.
    const std::string first_part = object_.path.substr(0, object_.path.rfind('.')) + ".z01";
    if (storage_.Stat(first_part)) RefuseUnreadArchive(first_part);
    Fail();
  }

  // A whole tar ends in blocks of zeros, and in not very many.
  void CheckEndOfTar() {
    constexpr std::uint64_t kMostPadding = 1 << 20;
    const std::uint64_t marker = archive_read_header_position(handle_.get());
    const std::uint64_t end = archive_filter_bytes(handle_.get(), 0);
    const void* ignored = nullptr;
    for (la_ssize_t size = 1; size != 0 && tar_->size() <= end + kMostPadding;) {
      size = TarStream::Read(handle_.get(), &*tar_, &ignored);
      if (size < 0) Fail();
    }
    const auto refusal = [&](std::string_view fault) {
      return Error(ErrorKind::kData, "{} {}", Printable(object_.path), fault)
          .With({Giving("as_read", "true", "only the files before that point")});
    };
    if (tar_->data_end() > end) {
      throw refusal(
          "goes on after its end marker, so it is damaged or is several tar files joined. Fetch "
          "it again, or unpack it with `tar --ignore-zeros -xf` and pack the folder");
    }
    if (end == marker) throw refusal("is cut short: it has no end marker. Fetch it again");
    if (tar_->size() > end + kMostPadding) {
      throw refusal(
          "is cut short: the rest of it is zeros, as in a download that did not finish. Fetch it "
          "again");
    }
  }

  void Describe(archive_entry* header) {
    member_ = {.name = Confined(archive_entry_pathname(header)),
               .number = headers_++,
               .size = static_cast<std::uint64_t>(archive_entry_size(header))};
    if (archive_entry_is_encrypted(header) != 0) {
      throw Error(ErrorKind::kData, "{} has a password; unpack it, and pack the folder",
                  Printable(object_.path));
    }
    constexpr std::uint64_t kHeaderBytes = 512;
    constexpr std::uint64_t kAlwaysAllowed = 256 << 20;
    constexpr std::uint64_t kHighestRatio = 100;
    const std::uint64_t limit = kAlwaysAllowed + (kHighestRatio * object_.size);
    inflated_ += kHeaderBytes + member_.name.size() + std::min(member_.size, limit);
    if (inflated_ > limit) throw TooLarge();

    if (const char* target = archive_entry_hardlink(header)) member_.link = Confined(target);
    if (const char* target = archive_entry_symlink(header)) {
      member_.link = Confined(std::string(storage::FolderOf(member_.name)) + target);
    }
    const std::string_view format = archive_format_name(handle_.get());
    if (tar_ ? !tar_->is_compressed() && archive_entry_sparse_count(header) == 0
             : format.ends_with("(uncompressed)")) {
      member_.offset = archive_filter_bytes(handle_.get(), 0);
    }
  }

  Error TooLarge() const {
    return {ErrorKind::kData,
            "{} inflates past the limit, which is 256 MB and 100 times its size, or past what it "
            "declares. If you trust it, unpack it, and pack the folder",
            Printable(object_.path)};
  }

  Error UnreadMethod() const {
    // The format is named as in "ZIP 2.1 (deflation-64-bit)".
    const std::string_view format = archive_format_name(handle_.get());
    return {ErrorKind::kData,
            "{} is compressed with {}, which is not read. Unpack it with unzip or 7-Zip, and pack "
            "the folder",
            Printable(object_.path),
            format.find("deflation-64") != std::string_view::npos ? "Deflate64" : format};
  }

  Error Undecodable() const {
    return {ErrorKind::kData,
            "the names in {} are not all in the encoding that it or --encoding gives; give "
            "--encoding that of the machine which made it",
            Printable(object_.path)};
  }

  std::string_view Cause() const {
    const char* const cause = archive_error_string(handle_.get());
    return cause != nullptr ? cause : "unreadable";
  }

  [[noreturn]] void Fail() const {
    bytes_.RethrowFailure();
    throw Error(ErrorKind::kData,
                "{} is cut short, damaged, or no zip or tar file ({}). Fetch it again, or unpack "
                "it with another tool and pack the folder",
                Printable(object_.path), Printable(Cause()));
  }

  storage::Storage& storage_;
  const storage::ObjectInfo object_;
  const bool as_read_;
  SeekableObject bytes_;
  std::optional<TarStream> tar_;  // Nothing for a zip.
  ArchiveHandle handle_ = NewArchiveHandle();
  Member member_;
  std::uint64_t headers_ = 0;
  std::uint64_t inflated_ = 0;
};

ArchiveReader::ArchiveReader(storage::Storage& storage, storage::ObjectInfo archive,
                             const ArchiveReading& reading)
    : impl_(std::make_unique<Impl>(storage, std::move(archive), reading)) {}

ArchiveReader::~ArchiveReader() = default;

std::optional<Member> ArchiveReader::Next() { return impl_->Next(); }

std::optional<std::string> ArchiveReader::Content(std::uint64_t most) {
  return impl_->Content(most);
}

bool ArchiveReader::is_zip() const { return impl_->is_zip(); }

std::uint64_t ArchiveReader::Position() const { return impl_->Position(); }

void ArchiveReader::Attach(Entry& entry) { impl_->Attach(entry); }

void RejectAsDamaged(Entry& entry) {
  Reject(entry, image::reason::kCorrupt, "it is damaged inside its archive; fetch that again");
}

}  // namespace shardline::source
