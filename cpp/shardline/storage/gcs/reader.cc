#include "shardline/storage/gcs/reader.h"

#include <algorithm>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <utility>

#include "shardline/base/hash.h"
#include "shardline/base/text/text.h"
#include "shardline/storage/gcs/http/api.h"
#include "shardline/storage/inflater.h"
#include "shardline/storage/objects.h"

namespace shardline::storage::gcs {

// What the service sent for one read.
struct Download {
  enum class Kind : std::uint8_t {
    kContent,     // The bytes asked for.
    kGzip,        // A whole object, still to be inflated.
    kPartOfGzip,  // The range applied to the stored bytes, so it is of no use.
    kPastTheEnd,  // The range starts after the stored bytes.
    kMissing,     // The object, or perhaps the bucket.
  };

  Kind kind;
  std::string bytes = {};
};

namespace {

// Larger than any object, and small enough to add.
constexpr std::uint64_t kFarthestByte = std::uint64_t{1} << 60;

std::uint64_t FirstByte(const ReadRequest& read) { return std::min(read.offset, kFarthestByte); }

// No range is empty, so a read of nothing fetches one byte.
std::uint64_t EndByte(const ReadRequest& read) {
  return FirstByte(read) +
         std::clamp<std::uint64_t>(read.length.value_or(kFarthestByte), 1, kFarthestByte);
}

void CheckCrc32c(const Request& request, const Response& response) {
  constexpr std::string_view kLabel = "crc32c=";
  for (std::string_view hash : SplitText(response.Header("x-goog-hash"), ',')) {
    hash = TrimSpace(hash);
    if (!hash.starts_with(kLabel)) continue;
    const auto expected = DecodeCrc32c(hash.substr(kLabel.size()));
    if (expected && *expected != Crc32c(response.body)) {
      throw Failure(ErrorKind::kTransient, request, "the bytes received fail their CRC32C");
    }
  }
}

// Checks that a 206 holds the range asked for, and says whether that is the whole object.
bool CoversObject(const ReadRequest& read, const Request& request, const Response& response) {
  const std::string_view range = response.Header("content-range");
  const std::uint64_t size = ParseUnsigned(range.substr(range.rfind('/') + 1)).value_or(0);
  const std::uint64_t end = std::min(size, EndByte(read));
  if (range != fmt::format("bytes {}-{}/{}", read.offset, end - 1, size) ||
      response.body.size() != end - read.offset) {
    throw Failure(ErrorKind::kTransient, request, "the reply is not the range asked for");
  }
  return response.body.size() == size;
}

// The part of `content` that `read` asks for.
std::string_view Slice(std::string_view content, const ReadRequest& read) {
  return content.substr(std::min<std::uint64_t>(read.offset, content.size()),
                        read.length.value_or(content.size()));
}

Request DownloadRequest(const ReadRequest& read) {
  constexpr std::uint64_t kLeastBulkBytes = 256 << 10;
  Request request{.action = Action::kRead,
                  .path = read.path,
                  .target = Locate(read.path).Object() + "?alt=media",
                  .headers = {"Accept-Encoding: gzip"},
                  .is_bulk = read.length.value_or(0) >= kLeastBulkBytes,
                  .memory = read.memory};
  AddParameter(request.target, "ifGenerationMatch", Revision::Parse(read.version).generation);
  if (read.offset > 0 || read.length) {
    request.headers.push_back(fmt::format("Range: bytes={}-{}", FirstByte(read),
                                          read.length ? std::to_string(EndByte(read) - 1) : ""));
  }
  return request;
}

// A reply that covers a whole object is checked against its CRC32C; a mismatch is kTransient.
Download ParseDownload(const ReadRequest& read, const Request& request, Response&& response) {
  const int status = response.status;
  if (status == 404) return {Download::Kind::kMissing, std::move(response.body)};
  if (status == 412) throw ChangedError(read.path);
  if (status != 200 && status != 206 && status != 416) throw Refusal(request, response);
  // Emulators ignore the precondition.
  const std::string_view generation = response.Header("x-goog-generation");
  if (!read.version.empty() && !generation.empty() &&
      generation != Revision::Parse(read.version).generation) {
    throw ChangedError(read.path);
  }
  if (status == 416) return {Download::Kind::kPastTheEnd};

  const bool whole = status == 200 || CoversObject(read, request, response);
  const bool sent_gzip = AsciiLower(response.Header("content-encoding")) == "gzip";
  const std::string stored_as = AsciiLower(response.Header("x-goog-stored-content-encoding"));
  // The checksum is that of the stored bytes.
  if (whole && (stored_as.empty() || sent_gzip == (stored_as == "gzip"))) {
    CheckCrc32c(request, response);
  }
  if (sent_gzip && !whole) return {Download::Kind::kPartOfGzip};
  if (sent_gzip) return {Download::Kind::kGzip, std::move(response.body)};
  const std::string_view wanted =
      Slice(response.body, {.offset = whole ? read.offset : 0, .length = read.length});
  return {Download::Kind::kContent,
          wanted.size() == response.body.size() ? std::move(response.body) : std::string(wanted)};
}

std::future<Download> StartDownload(Client& client, const ReadRequest& read) {
  return client.Send(DownloadRequest(read), [read](const Request& sent, Response&& response) {
    return ParseDownload(read, sent, std::move(response));
  });
}

bool StartsLikeGzip(std::string_view bytes) { return bytes.starts_with("\x1f\x8b"); }

// Passes on the content of every member, piece by piece, until `take` returns false.
void InflatePieces(std::string_view stored, std::string_view path,
                   const std::function<bool(std::string_view)>& take) {
  try {
    for (Inflater inflater; take(inflater.Inflate(stored));) {
      if (inflater.member_ended() && !StartsLikeGzip(stored)) return;
    }
  } catch (const Error&) {
    throw Failure(ErrorKind::kData, Action::kRead, path,
                  "its gzip encoding is damaged or cut short. Upload it again");
  }
}

// Holds none of the content, and gives up counting soon after the limit. Damage is kData.
// Bytes that do not start like gzip were mislabelled, and stand for themselves.
std::uint64_t InflatedSize(std::string_view stored, std::string_view path) {
  if (!StartsLikeGzip(stored)) return stored.size();
  std::uint64_t size = 0;
  InflatePieces(stored, path, [&](std::string_view piece) {
    size += piece.size();
    return size <= kLargestInflated;
  });
  return size;
}

// As above; going past the limit is kData too.
std::string Inflate(std::string stored, std::string_view path) {
  if (!StartsLikeGzip(stored)) return stored;
  // Measuring first refuses a bomb before any memory is taken.
  const std::uint64_t size = InflatedSize(stored, path);
  if (size > kLargestInflated) throw InflatesTooFar(path);
  std::string content;
  content.reserve(size);
  InflatePieces(stored, path, [&](std::string_view piece) {
    content += piece;
    return true;
  });
  return content;
}

// An object that is damaged or gone keeps its stored size: reading it will say what is wrong.
void Measure(ObjectInfo& object, std::future<Download>& pending) {
  try {
    const Download download = pending.get();
    if (download.kind == Download::Kind::kContent) object.size = download.bytes.size();
    if (download.kind == Download::Kind::kGzip) {
      object.size = InflatedSize(download.bytes, object.path);
    }
  } catch (const Error& error) {
    const ErrorKind kind = error.kind();
    if (kind != ErrorKind::kData && kind != ErrorKind::kChanged && kind != ErrorKind::kPermission) {
      throw;
    }
  }
}

}  // namespace

std::optional<ObjectInfo> Reader::Stat(const std::string& path) {
  std::optional<ObjectInfo> object = Describe(path);
  if (object) MeasureGzipped({&*object, 1});
  return object;
}

std::optional<ObjectInfo> Reader::Describe(const std::string& path) {
  const Location location = Locate(path);
  std::pair<std::optional<ObjectInfo>, std::string> answer;
  if (location.CanExist()) {
    Request request{.action = Action::kRead, .path = path, .target = location.Object()};
    AddParameter(request.target, "fields", kObjectFields);
    const auto parse = [location](const Request& sent, Response&& response) -> decltype(answer) {
      if (response.status == 404) return {std::nullopt, std::move(response.body)};
      return {ReadReply(sent, response, [&](const Json& it) { return ParseObject(location, it); }),
              ""};
    };
    answer = client_.Send(std::move(request), parse).get();
  }
  if (!answer.first) RequireBucket(Action::kRead, path, answer.second);
  return answer.first;
}

std::future<std::string> Reader::Read(const ReadRequest& read) {
  const Revision version = Revision::Parse(read.version);
  if (!Locate(read.path).CanExist() ||
      !(read.version.empty() || ParseUnsigned(version.generation))) {
    return helpers_.Submit([this, read] { return Finish(read, {Download::Kind::kMissing}); });
  }
  // A read of nothing asks whether the version is current, which no cache can say.
  if (version.gzip && read.length != 0 && (read.offset > 0 || read.length)) {
    return helpers_.Submit(
        [this, read, whole = WholeGzipped(read)] { return PartOf(whole, read); });
  }

  const auto promise = std::make_shared<std::promise<std::string>>();
  std::future<std::string> content = promise->get_future();
  const auto succeed = [this, read, promise](const Request& sent, Response&& response) {
    Download download = ParseDownload(read, sent, std::move(response));
    if (download.kind == Download::Kind::kContent)
      return promise->set_value(std::move(download.bytes));
    helpers_.Submit([this, read, promise, rest = std::move(download)]() mutable {
      try {
        promise->set_value(Finish(read, std::move(rest)));
      } catch (...) {
        promise->set_exception(std::current_exception());
      }
    });
  };
  client_.Submit({DownloadRequest(read), succeed, [promise](const std::exception_ptr& failure) {
                    promise->set_exception(failure);
                  }});
  return content;
}

std::string Reader::Finish(const ReadRequest& read, Download download) {
  if (download.kind == Download::Kind::kContent) return std::move(download.bytes);
  if (download.kind == Download::Kind::kGzip) {
    std::string content = Inflate(std::move(download.bytes), read.path);
    const std::string_view wanted = Slice(content, read);
    return wanted.size() == content.size() ? std::move(content) : std::string(wanted);
  }
  if (download.kind == Download::Kind::kMissing) {
    RequireBucket(Action::kRead, read.path, download.bytes);
    if (!read.version.empty()) throw ChangedError(read.path);
    throw Failure(ErrorKind::kNotFound, Action::kRead, read.path, "no such object");
  }

  // The range was applied to the stored bytes, which may not be the content.
  const bool past_the_end = download.kind == Download::Kind::kPastTheEnd;
  if (past_the_end && !read.version.empty()) return {};
  const std::optional<ObjectInfo> object = Describe(read.path);
  if (!object) return Finish(read, {Download::Kind::kMissing});
  if (past_the_end && !Revision::Parse(object->version).gzip) return {};
  ReadRequest pinned = read;
  if (pinned.version.empty()) pinned.version = object->version;
  return PartOf(WholeGzipped(pinned), read);
}

std::string Reader::PartOf(const std::shared_future<std::string>& content,
                           const ReadRequest& read) {
  try {
    return std::string(Slice(content.get(), read));
  } catch (const Error&) {
    const std::scoped_lock lock(mutex_);
    recent_.clear();  // A later read gets a fresh try.
    throw;
  }
}

std::shared_future<std::string> Reader::WholeGzipped(const ReadRequest& read) {
  constexpr std::size_t kObjectsKept = 4;
  const std::scoped_lock lock(mutex_);
  for (const Inflated& object : recent_) {
    if (object.path == read.path && object.version == read.version) return object.content;
  }
  if (recent_.size() == kObjectsKept) recent_.pop_front();
  const ReadRequest whole{read.path, read.version};
  // The first helper to want it inflates it.
  auto content = std::async(std::launch::deferred,
                            [this, whole, pending = StartDownload(client_, whole)]() mutable {
                              return Finish(whole, pending.get());
                            });
  recent_.push_back({read.path, read.version, content.share()});
  return recent_.back().content;
}

void Reader::MeasureGzipped(std::span<ObjectInfo> objects) {
  constexpr std::size_t kMostInFlight = 128;
  constexpr std::uint64_t kMostBytesInFlight = 128 << 20;
  std::deque<std::pair<ObjectInfo*, std::future<Download>>> in_flight;
  std::uint64_t bytes = 0;
  const auto finish_one = [&] {
    auto& [object, pending] = in_flight.front();
    bytes -= object->size;
    Measure(*object, pending);
    in_flight.pop_front();
  };
  for (ObjectInfo& object : objects) {
    if (!Revision::Parse(object.version).gzip || object.size > kLargestInflated) continue;
    while (in_flight.size() >= kMostInFlight || bytes >= kMostBytesInFlight) finish_one();
    bytes += object.size;
    in_flight.emplace_back(&object, StartDownload(client_, {object.path, object.version}));
  }
  while (!in_flight.empty()) finish_one();
}

void Reader::RequireBucket(Action action, const std::string& path, std::string_view reply) {
  if (reply.find("The specified bucket does not exist") != std::string_view::npos) {
    throw MissingBucket(action, path);
  }
  // That wording is not a promise, so each bucket is also asked once.
  const Location location = Locate(path);
  if (const std::scoped_lock lock(mutex_); known_buckets_.contains(location.bucket)) return;
  // A listing, because the roles for objects may not get a bucket. Even a 403 shows it is there.
  Request probe{.action = action, .path = path, .target = location.Collection() + "?maxResults=1"};
  if (client_.Send(std::move(probe)).get().status == 404) throw MissingBucket(action, path);
  const std::scoped_lock lock(mutex_);
  known_buckets_.insert(location.bucket);
}

}  // namespace shardline::storage::gcs
