#include "shardline/storage/gcs/reading/download.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "shardline/base/hash.h"
#include "shardline/base/text/text.h"
#include "shardline/storage/gcs/http/api.h"
#include "shardline/storage/gcs/http/failure.h"

namespace shardline::storage::gcs {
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

}  // namespace

Download ParseDownload(const ReadRequest& read, const Request& request, Response&& response) {
  const int status = response.status;
  if (status == 404) return {Download::Kind::kMissing, std::move(response.body)};
  if (status == 412) throw Changed(read.path);
  if (status != 200 && status != 206 && status != 416) throw Refusal(request, response);
  // Emulators ignore the precondition.
  const std::string_view generation = response.Header("x-goog-generation");
  if (!read.version.empty() && !generation.empty() &&
      generation != Revision::Parse(read.version).generation) {
    throw Changed(read.path);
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

std::future<Download> StartDownload(Client& client, const ReadRequest& read) {
  return client.Send(DownloadRequest(read), [read](const Request& sent, Response&& response) {
    return ParseDownload(read, sent, std::move(response));
  });
}

std::string_view Slice(std::string_view content, const ReadRequest& read) {
  return content.substr(std::min<std::uint64_t>(read.offset, content.size()),
                        read.length.value_or(content.size()));
}

Error Changed(std::string_view path) {
  return {ErrorKind::kChanged, "{} changed while it was in use", Printable(path)};
}

}  // namespace shardline::storage::gcs
