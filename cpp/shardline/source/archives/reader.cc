#include "shardline/source/archives/reader.h"

#include <archive.h>
#include <archive_entry.h>

#include <algorithm>
#include <clocale>
#include <filesystem>
#include <utility>

#include "shardline/base/error.h"
#include "shardline/base/text/text.h"
#include "shardline/image/image.h"
#include "shardline/source/archives/seekable_object.h"
#include "shardline/source/text/regex.h"
#include "shardline/storage/paths/glob.h"
#include "shardline/storage/paths/path.h"

namespace shardline::source {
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

std::vector<storage::ObjectInfo> ArchivesInRange(storage::Storage& storage,
                                                 const std::vector<std::string_view>& parts) {
  const std::uint64_t first = *ParseUnsigned(parts[2]);
  const std::uint64_t last = *ParseUnsigned(parts[3]);
  std::vector<storage::ObjectInfo> files;
  for (std::uint64_t i = first; i <= last; ++i) {
    const std::string path = fmt::format("{}{:0{}}{}", parts[1], i, parts[2].size(), parts[4]);
    const std::optional<storage::ObjectInfo> file = storage.Stat(path);
    if (!file) {
      throw Error(ErrorKind::kNotFound, "{} does not exist; check the range", Printable(path));
    }
    files.push_back(*file);
  }
  return files;
}

}  // namespace

std::optional<std::string_view> ArchiveStem(std::string_view path) {
  const std::string_view name = storage::NameOf(path);
  const std::string lower = AsciiLower(name);
  for (const std::string_view end :
       {".zip", ".tar", ".tgz", ".tbz2", ".txz", ".tar.gz", ".tar.bz2", ".tar.xz", ".tar.zst"}) {
    if (lower.ends_with(end)) return name.substr(0, name.size() - end.size());
  }
  return std::nullopt;
}

std::vector<storage::ObjectInfo> ArchivesAt(storage::Storage& storage, const std::string& path) {
  if (!ArchiveStem(path)) return {};
  if (const std::optional<storage::ObjectInfo> file = storage.Stat(path)) return {*file};
  static const Regex kRange(R"((?s)^(.*)\{(\d{1,9})\.\.(\d{1,9})\}(.*))", Regex::Text::kBytes, "");
  if (const auto parts = kRange.Search(path); !parts.empty())
    return ArchivesInRange(storage, parts);
  return storage::HasWildcard(path) ? storage::Glob(storage, path)
                                    : std::vector<storage::ObjectInfo>();
}

class ArchiveReader::Impl {
 public:
  Impl(storage::Storage& storage, storage::ObjectInfo object)
      : object_(std::move(object)), bytes_(storage, object_) {
    const Utf8Locale locale;
    archive* const handle = handle_.get();
    // The streaming reader would miss what only a zip's directory says, and that it is cut short.
    archive_read_support_format_zip_seekable(handle);
    archive_read_support_format_tar(handle);
    archive_read_support_filter_gzip(handle);
    archive_read_support_filter_bzip2(handle);
    archive_read_support_filter_xz(handle);
    archive_read_support_filter_zstd(handle);
    archive_read_set_callback_data(handle, &bytes_);
    archive_read_set_read_callback(handle, SeekableObject::Read);
    archive_read_set_seek_callback(handle, SeekableObject::Seek);
    if (archive_read_open1(handle) != ARCHIVE_OK) Fail();
  }

  std::optional<Member> Next() {
    const Utf8Locale locale;
    while (true) {
      archive_entry* header = nullptr;
      const int status = archive_read_next_header(handle_.get(), &header);
      bytes_.RethrowFailure();
      if (status == ARCHIVE_EOF) return std::nullopt;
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
    if (size == ARCHIVE_FATAL) Fail();
    if (std::cmp_greater(size, member_.size)) throw TooLarge();
    if (std::cmp_not_equal(size, std::min(most, member_.size))) return std::nullopt;
    content.resize(size);
    return content;
  }

  std::uint64_t Position() const { return archive_filter_bytes(handle_.get(), -1); }

  void Attach(Entry& entry) {
    entry.size = member_.size;
    if (entry.size > image::kMaxFileBytes) return;  // Packing rejects it unread.
    std::optional<std::string> content = Content(UINT64_MAX);
    if (!content) return RejectAsDamaged(entry);
    entry.version = VersionOfContent(*content);
    entry.path = object_.path;
    entry.offset = content->empty() ? 0 : member_.offset;
    if (!entry.offset) entry.content = *std::move(content);
  }

 private:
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
    if (archive_filter_code(handle_.get(), 0) == ARCHIVE_FILTER_NONE &&
        archive_entry_sparse_count(header) == 0 &&
        (!format.starts_with("ZIP") || format.ends_with("(uncompressed)"))) {
      member_.offset = archive_filter_bytes(handle_.get(), 0);
    }
  }

  Error TooLarge() const {
    return {ErrorKind::kData,
            "{} inflates past the limit, which is 256 MB and 100 times its size, or past what it "
            "declares. If you trust it, unpack it, and pack the folder",
            Printable(object_.path)};
  }

  [[noreturn]] void Fail() const {
    bytes_.RethrowFailure();
    const char* const cause = archive_error_string(handle_.get());
    throw Error(ErrorKind::kData,
                "{} is cut short, damaged, or no zip or tar file ({}). Fetch it again, or unpack "
                "it with another tool and pack the folder",
                Printable(object_.path), Printable(cause != nullptr ? cause : "unreadable"));
  }

  const storage::ObjectInfo object_;
  SeekableObject bytes_;
  const std::unique_ptr<archive, decltype(&archive_read_free)> handle_{archive_read_new(),
                                                                       archive_read_free};
  Member member_;
  std::uint64_t headers_ = 0;
  std::uint64_t inflated_ = 0;
};

ArchiveReader::ArchiveReader(storage::Storage& storage, storage::ObjectInfo archive)
    : impl_(std::make_unique<Impl>(storage, std::move(archive))) {}

ArchiveReader::~ArchiveReader() = default;

std::optional<Member> ArchiveReader::Next() { return impl_->Next(); }

std::optional<std::string> ArchiveReader::Content(std::uint64_t most) {
  return impl_->Content(most);
}

std::uint64_t ArchiveReader::Position() const { return impl_->Position(); }

void ArchiveReader::Attach(Entry& entry) { impl_->Attach(entry); }

void RejectAsDamaged(Entry& entry) {
  Reject(entry, image::reason::kCorrupt, "it is damaged inside its archive; fetch that again");
}

}  // namespace shardline::source
