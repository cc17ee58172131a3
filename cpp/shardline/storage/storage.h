#pragma once

#include <cstdint>
#include <future>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace shardline::storage {

// Paths are bytes: a local path or a URI such as gs://bucket/name, with / between folders.

struct ObjectInfo {
  std::string path;
  std::uint64_t size = 0;
  std::string version = {};                  // Changes whenever the content may have. Opaque.
  std::optional<std::uint32_t> crc32c = {};  // Where the store keeps one.
};

struct ListRequest {
  // A folder ending in /, optionally followed by the start of a name.
  std::string prefix;
  // If false, what lies in subfolders is folded into `ListPage::folders`.
  bool recursive = true;
  // Only whole paths in [start, end), in byte order; empty means unbounded.
  std::string start = {};
  std::string end = {};
  std::size_t page_size = 1000;
};

// Something on a disk that is neither a file nor a folder we can enter.
struct IrregularFile {
  enum class Kind : std::uint8_t { kBrokenLink, kLinkLoop, kSpecialFile, kUnreadable };
  std::string path;
  Kind kind;
};

struct ListPage {
  std::vector<ObjectInfo> objects;
  std::vector<std::string> folders;  // Whole paths ending in /. On disk, empty ones too.
  std::vector<IrregularFile> oddities;
};

// Pages in byte order of path. A missing folder lists as empty.
class Listing {
 public:
  virtual ~Listing() = default;

  // Nothing once the listing has ended. A page may be short or empty before that.
  virtual std::optional<ListPage> Next() = 0;
};

struct ReadRequest {
  std::string path;
  std::string version = {};  // If set, any other version is kChanged.
  std::uint64_t offset = 0;
  std::optional<std::uint64_t> length = {};  // The result is shorter only at the object's end.
  std::shared_ptr<std::string> memory = {};  // The result may take it over, to spare an allocation.
  // While files come from memory, the thread that calls `get` may do the reading. Do not poll.
  bool may_be_deferred = false;
};

// An object that nobody can see until `Publish` returns. Destroying it earlier leaves nothing.
class Writer {
 public:
  virtual ~Writer() = default;

  virtual void Append(std::string_view bytes) = 0;

  // Makes the object appear, whole and durable, if the path is free. Finding the same bytes
  // there is success too, which makes a repeated write harmless; other bytes are kAlreadyExists.
  // The result has its checksum.
  virtual ObjectInfo Publish() = 0;
};

// An object store: no rename and no append. Thread-safe; must outlive the listings, writers and
// futures it hands out, and does not survive a fork. Failures are `Error`s.
class Storage {
 public:
  virtual ~Storage() = default;

  virtual std::unique_ptr<Listing> List(const ListRequest& request) = 0;

  // Nothing for a missing object, or for a folder.
  virtual std::optional<ObjectInfo> Stat(const std::string& path) = 0;

  // Starts the read and returns at once. Callers keep many in flight, and bound their bytes.
  // The future can be polled, and dropping it does not block. A missing object is kNotFound.
  virtual std::future<std::string> Read(const ReadRequest& request) = 0;

  virtual std::unique_ptr<Writer> Create(const std::string& path) = 0;

  // As Create, but `Publish` takes the place of what is there. Given a `version`, it is kChanged
  // unless the object still has that one, or is still absent if that is empty. A disk and a bucket
  // replace in one step, and a bucket compares in the same step. This default holds the bytes in
  // memory, looks, deletes and then creates.
  virtual std::unique_ptr<Writer> Replace(const std::string& path,
                                          const std::optional<std::string>& version);

  // Within one store, taking the place of what is at `to`. A disk links the file where it can, and
  // a bucket copies it on the server. This default reads and writes.
  virtual void Copy(const std::string& from, const std::string& to);

  // A missing object is not an error.
  virtual void Delete(const std::string& path) = 0;

  // Deletes the object only if it still has this version, so that a late or repeated call spares
  // its successor. Our stores do that in one step; this default looks first, and can lose a race.
  virtual void DeleteVersion(const std::string& path, const std::string& version) {
    if (const auto object = Stat(path); object && object->version == version) Delete(path);
  }
};

}  // namespace shardline::storage
