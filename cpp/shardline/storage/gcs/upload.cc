#include "shardline/storage/gcs/upload.h"

#include <utility>

#include "shardline/base/hash.h"
#include "shardline/base/text/text.h"
#include "shardline/storage/gcs/http/api.h"
#include "shardline/storage/objects.h"
#include "shardline/storage/retry.h"

namespace shardline::storage::gcs {
namespace {

constexpr std::size_t kChunkBytes = 8 << 20;  // The service wants a multiple of 256 KiB.

// The session's target; empty if the name is taken. Leaving out the host keeps the upload, and
// our token, on the endpoint we were given.
std::string ParseSession(const Request& request, const Response& response) {
  if (response.status == 412) return {};
  if (response.status != 200 && response.status != 201) throw Refusal(request, response);
  const std::string_view url = response.Header("location");
  const std::size_t host = url.find("://");
  const std::size_t target = url.find('/', host == std::string_view::npos ? 0 : host + 3);
  if (target == std::string_view::npos) {
    throw Failure(ErrorKind::kTransient, request, "the reply names no upload session");
  }
  return std::string(url.substr(target));
}

// From a 308's "Range: bytes=0-N".
std::uint64_t BytesKept(const Response& response) {
  const std::string_view range = response.Header("range");
  const auto last = ParseUnsigned(range.substr(range.rfind('-') + 1));
  return last ? *last + 1 : 0;
}

class Upload final : public Writer {
 public:
  // `generation` is the one that must be there: 0 for none, and empty for any.
  Upload(Client& client, Storage& storage, std::string path, std::string generation, bool replaces)
      : client_(client),
        storage_(storage),
        path_(std::move(path)),
        location_(Locate(path_)),
        generation_(std::move(generation)),
        replaces_(replaces) {
    if (!location_.CanExist()) {
      throw Failure(ErrorKind::kUsage, Action::kWrite, path_,
                    "an object's name is 1 to 1,024 bytes of UTF-8, with no line break and no "
                    "slash at the end");
    }
  }

  ~Upload() override { Abandon(); }

  void Append(std::string_view bytes) override {
    crc32c_ = Crc32c(bytes, crc32c_);
    while (!bytes.empty()) {
      // Only now is a full chunk known not to be the last.
      if (filling_.size() == kChunkBytes) SendChunk();
      const std::string_view part = bytes.substr(0, kChunkBytes - filling_.size());
      filling_ += part;
      bytes.remove_prefix(part.size());
    }
  }

  ObjectInfo Publish() override {
    AwaitChunk();
    last_ = true;
    SendChunk();
    AwaitChunk();
    if (!stored_ && replaces_) throw lost_ ? Lost() : ChangedError(path_);
    if (!stored_) stored_ = storage_.Stat(path_);
    if (!stored_) throw Lost();
    if (stored_->size != ChunkEnd() || ChecksumOf(storage_, *stored_) != crc32c_) {
      throw AlreadyExistsError(path_);
    }
    stored_->crc32c = crc32c_;
    return *stored_;
  }

 private:
  std::uint64_t ChunkEnd() const { return chunk_start_ + chunk_->size(); }

  Error Lost() const {
    return Failure(ErrorKind::kTransient, Action::kWrite, path_,
                   "Cloud Storage lost or damaged the upload. Run the same command again");
  }

  void SendChunk() {
    AwaitChunk();
    chunk_start_ = ChunkEnd();
    chunk_ = std::make_shared<const std::string>(std::exchange(filling_, {}));
    if (!last_) filling_.reserve(kChunkBytes);
    if (chunk_start_ == 0) OpenSession({});
    Put(chunk_start_, {});
  }

  void OpenSession(std::chrono::milliseconds delay) {
    Abandon();
    std::string target = "/upload" + location_.Collection() + "?uploadType=resumable";
    AddParameter(target, "ifGenerationMatch", generation_);
    AddParameter(target, "name", location_.name);
    session_ = client_
                   .Send({.action = Action::kWrite,
                          .path = path_,
                          .method = "POST",
                          .target = std::move(target),
                          .headers = {"Content-Type: application/json"},
                          .body = R"({"contentType":"application/octet-stream"})",
                          .delay = delay},
                         ParseSession)
                   .get();
  }

  // Sends the chunk from byte `from` of the object. Sending none of it asks how much has arrived.
  void Put(std::uint64_t from, std::chrono::milliseconds delay) {
    if (session_.empty()) return;
    const std::string range = from < ChunkEnd() ? fmt::format("{}-{}", from, ChunkEnd() - 1) : "*";
    put_ = {.action = Action::kWrite,
            .path = path_,
            .method = "PUT",
            .target = session_,
            .headers = {"Content-Type: application/octet-stream",
                        fmt::format("Content-Range: bytes {}/{}", range,
                                    last_ ? std::to_string(ChunkEnd()) : "*")},
            .body = std::string_view(*chunk_).substr(from - chunk_start_),
            .body_owner = chunk_,
            .repeatable = from == ChunkEnd() && from > 0,  // A question waits out an outage.
            .delay = delay};
    if (last_) put_.headers.push_back("X-Goog-Hash: crc32c=" + EncodeCrc32c(crc32c_));
    reply_ = client_.Send(put_);
  }

  // Returns once the service has all of the chunk, or the session is over.
  void AwaitChunk() {
    for (Backoff backoff(client_.settings().retry); reply_.valid();) {
      std::optional<Response> response;
      try {
        response = reply_.get();
        Handle(*response);
      } catch (const Error& failure) {
        if (!response && put_.repeatable) throw;  // The client has done the retrying.
        const std::chrono::milliseconds delay = backoff.After(failure);
        if (chunk_start_ == 0) {
          // Everything is still in hand, so a new session cures whatever ailed this one.
          OpenSession(delay);
          Put(0, {});
        } else {
          Put(ChunkEnd(), delay);
        }
      }
    }
    if (session_.empty() && lost_ && !last_) throw Lost();
  }

  void Handle(const Response& response) {
    const int status = response.status;
    if (status == 308) return Continue(BytesKept(response));
    const bool bad_checksum = status == 400 && last_;
    if (status == 404 || status == 410 || bad_checksum) {
      if (chunk_start_ == 0) {
        throw Failure(ErrorKind::kTransient, put_,
                      fmt::format("Cloud Storage dropped the upload with status {}", status));
      }
      lost_ = true;
    } else if (status != 412) {
      stored_ =
          ReadReply(put_, response, [&](const Json& it) { return ParseObject(location_, it); });
    }
    session_.clear();
  }

  void Continue(std::uint64_t kept) {
    if (kept == ChunkEnd() && !last_) return;
    if (kept < chunk_start_ || kept > ChunkEnd()) {
      if (chunk_start_ == 0) throw Lost();
      lost_ = true;
      return Abandon();
    }
    // The service may keep less than it was sent, but it must get somewhere.
    const bool was_question = put_.body.empty() && kept < ChunkEnd();
    if (!was_question && kept <= ChunkEnd() - put_.body.size()) {
      throw Failure(ErrorKind::kTransient, put_, "Cloud Storage kept none of the bytes sent");
    }
    Put(kept, {});
  }

  // A courtesy: an unfinished upload is invisible, and expires by itself.
  void Abandon() {
    if (session_.empty()) return;
    client_.Send({.action = Action::kWrite,
                  .path = path_,
                  .method = "DELETE",
                  .target = std::exchange(session_, {}),
                  .headers = {"Content-Length: 0"},
                  .repeatable = false});
  }

  Client& client_;
  Storage& storage_;
  const std::string path_;
  const Location location_;
  const std::string generation_;
  const bool replaces_;

  std::string filling_;
  std::uint32_t crc32c_ = 0;

  // The chunk on its way.
  std::shared_ptr<const std::string> chunk_ = std::make_shared<const std::string>();
  std::uint64_t chunk_start_ = 0;
  bool last_ = false;
  Request put_ = {};
  std::future<Response> reply_;

  // With no session, as when the name is taken, chunks only count towards size and checksum.
  std::string session_;
  bool lost_ = false;
  std::optional<ObjectInfo> stored_;
};

}  // namespace

std::unique_ptr<Writer> StartUpload(Client& client, Storage& storage, const std::string& path,
                                    bool replaces, const std::optional<std::string>& version) {
  std::string generation;
  if (version) generation = version->empty() ? "0" : Revision::Parse(*version).generation;
  return std::make_unique<Upload>(client, storage, path, std::move(generation), replaces);
}

}  // namespace shardline::storage::gcs
