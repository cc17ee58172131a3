#include "shardline/storage/gcs/http/transfer.h"

#include <fcntl.h>

#include <algorithm>
#include <new>
#include <string>
#include <utility>

#include "shardline/base/text/text.h"
#include "shardline/base/version.h"

namespace shardline::storage::gcs {
namespace {

int CloseOnExec(void* /*unused*/, curl_socket_t socket, curlsocktype /*purpose*/) {
  fcntl(socket, F_SETFD, FD_CLOEXEC);
  return CURL_SOCKOPT_OK;
}

std::size_t TakeFromFront(char* buffer, std::size_t size, std::size_t count, void* source) {
  auto& bytes = *static_cast<std::string_view*>(source);
  const std::size_t taken = bytes.copy(buffer, size * count);
  bytes.remove_prefix(taken);
  return taken;
}

}  // namespace

Transfer::Transfer(const Settings& settings, const Request& request, std::string_view token)
    : settings_(settings), request_(request), unsent_(request.body) {
  if (!handle_) throw std::bad_alloc();
  SetConnection();
  SetMessage(token);
  Set(CURLOPT_ERRORBUFFER, error_text_.data());
  Set(CURLOPT_HEADERFUNCTION, &Receive<&Transfer::TakeHeader>);
  Set(CURLOPT_HEADERDATA, this);
  Set(CURLOPT_WRITEFUNCTION, &Receive<&Transfer::TakeBody>);
  Set(CURLOPT_WRITEDATA, this);
}

void Transfer::SetConnection() {
  Set(CURLOPT_URL, (settings_.endpoint + request_.target).c_str());
  Set(CURLOPT_PROTOCOLS_STR, settings_.authenticate ? "https" : "http,https");
  // HTTP/2 would put every read on one connection, and share that connection's bandwidth.
  Set(CURLOPT_HTTP_VERSION, long{CURL_HTTP_VERSION_1_1});
  Set(CURLOPT_BUFFERSIZE, 64L << 10);
  Set(CURLOPT_NOSIGNAL, 1L);
  Set(CURLOPT_QUICK_EXIT, 1L);  // Closing does not wait for a name lookup.
  Set(CURLOPT_SOCKOPTFUNCTION, &CloseOnExec);
  if (!settings_.authenticate) Set(CURLOPT_NOPROXY, "*");
  if (!settings_.ca_file.empty()) {
    Set(CURLOPT_CAINFO, settings_.ca_file.c_str());
    // With a folder as well, libcurl parses the bundle again for every connection.
    Set(CURLOPT_CAPATH, static_cast<const char*>(nullptr));
  }
}

void Transfer::SetMessage(std::string_view token) {
  const auto add_header = [&](const std::string& line) {
    curl_slist* longer = curl_slist_append(headers_.get(), line.c_str());
    if (longer == nullptr) throw std::bad_alloc();
    if (!headers_) headers_.reset(longer);
  };
  add_header(fmt::format("User-Agent: shardline/{}", Version()));
  if (!token.empty()) add_header(fmt::format("Authorization: Bearer {}", token));
  for (const std::string& line : request_.headers) add_header(line);
  if (request_.method == "POST" || request_.method == "PUT") {
    add_header("Expect:");
    Set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request_.body.size()));
    // Given a buffer, libcurl would quietly send it again when a reused connection drops, though
    // the service may have kept it. It cannot rewind a stream.
    Set(CURLOPT_POST, 1L);
    Set(CURLOPT_READFUNCTION, &TakeFromFront);
    Set(CURLOPT_READDATA, &unsent_);
    Set(CURLOPT_UPLOAD_BUFFERSIZE, 256L << 10);
  }
  Set(CURLOPT_CUSTOMREQUEST, request_.method.c_str());
  Set(CURLOPT_HTTPHEADER, headers_.get());
}

template <void (Transfer::*Take)(std::string_view)>
std::size_t Transfer::Receive(char* data, std::size_t size, std::size_t count, void* self) {
  auto& transfer = *static_cast<Transfer*>(self);
  try {
    (transfer.*Take)({data, size * count});
    return size * count;
  } catch (...) {  // An exception must not pass through libcurl.
    transfer.failure_ = std::current_exception();
    return 0;
  }
}

void Transfer::TakeHeader(std::string_view line) {
  if (line.starts_with("HTTP/")) return response_.headers.clear();  // Those were a proxy's.
  const std::size_t colon = line.find(':');
  if (colon == std::string_view::npos) return;
  std::string& value = response_.headers[AsciiLower(line.substr(0, colon))];
  if (!value.empty()) value += ',';
  value += TrimSpace(line.substr(colon + 1));
}

void Transfer::TakeBody(std::string_view bytes) {
  std::string& body = response_.body;
  if (body.empty()) {
    if (request_.memory) body.swap(*request_.memory);
    body.clear();
    const auto length = ParseUnsigned(response_.Header("content-length"));
    body.reserve(std::min(length.value_or(0), kLargestInflated));
  }
  // The service inflates some gzip-encoded objects itself, and then announces no length.
  if (body.size() + bytes.size() > kLargestInflated && response_.Header("content-length").empty()) {
    throw InflatesTooFar(request_.path);
  }
  body += bytes;
}

Clock::duration Transfer::IdleFor(Clock::time_point now) {
  // A trickle is no better than silence.
  constexpr curl_off_t kHeadwayBytes = 1024;
  curl_off_t sent = 0;
  curl_easy_getinfo(handle(), CURLINFO_SIZE_UPLOAD_T, &sent);
  const curl_off_t moved = sent + static_cast<curl_off_t>(response_.body.size());
  if (moved_at_ == Clock::time_point() || moved - moved_ >= kHeadwayBytes) {
    moved_ = moved;
    moved_at_ = now;
  }
  return now - moved_at_;
}

Response Transfer::Finish(CURLcode result) {
  if (failure_) std::rethrow_exception(failure_);
  if (result == CURLE_OK) {
    long status = 0;
    curl_easy_getinfo(handle(), CURLINFO_RESPONSE_CODE, &status);
    response_.status = static_cast<int>(status);
    return std::move(response_);
  }
  const std::string cause =
      Printable(fmt::format("{}: {}", settings_.endpoint,
                            error_text_[0] != 0 ? error_text_.data() : curl_easy_strerror(result)));
  switch (result) {
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
      throw Failure(ErrorKind::kEnvironment, request_,
                    cause + ". Install ca-certificates, or set SSL_CERT_FILE to your CA bundle");
    case CURLE_URL_MALFORMAT:
    case CURLE_UNSUPPORTED_PROTOCOL:
      throw Failure(ErrorKind::kUsage, request_,
                    cause + ". Check STORAGE_EMULATOR_HOST and SHARDLINE_GCS_ENDPOINT");
    default:
      throw Failure(ErrorKind::kTransient, request_, cause);
  }
}

}  // namespace shardline::storage::gcs
