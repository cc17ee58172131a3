#include "shardline/storage/gcs/http/api.h"

#include <arpa/inet.h>
#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <new>

#include "shardline/base/text/text.h"

namespace shardline::storage::gcs {
namespace {

constexpr std::string_view kGzipMark = "+gzip";

std::string PercentEncode(std::string_view text) {
  if (text.empty()) return {};  // To libcurl, a length of 0 means "up to a NUL".
  const std::unique_ptr<char, void (*)(void*)> encoded(
      curl_easy_escape(nullptr, text.data(), static_cast<int>(text.size())), curl_free);
  if (!encoded) throw std::bad_alloc();
  return encoded.get();
}

// 64-bit numbers come as strings.
std::uint64_t NumberIn(const Json& value) {
  if (!value.is_string()) return value.get<std::uint64_t>();
  if (const auto number = ParseUnsigned(value.get<std::string>())) return *number;
  throw Error(ErrorKind::kData, "the reply has {} for a number", CompactJson(value));
}

struct ActionWords {
  std::string_view verb;
  std::string_view permission;
  std::string_view role;
};

const ActionWords& WordsFor(Action action) {
  static constexpr std::array<ActionWords, 4> kWords = {{
      {"list", "storage.objects.list", "roles/storage.objectViewer"},
      {"read", "storage.objects.get", "roles/storage.objectViewer"},
      {"write", "storage.objects.create", "roles/storage.objectUser"},
      {"delete", "storage.objects.delete", "roles/storage.objectUser"},
  }};
  return kWords.at(static_cast<std::size_t>(action));
}

// Metadata requests are refused in JSON, and downloads in plain text.
std::string ServerMessage(const Response& response) {
  constexpr std::size_t kLongestMessage = 500;
  std::string message = response.body;
  try {
    message = ReadJson(response.body, "", [](const Json& reply) {
      return reply.at("error").at("message").get<std::string>();
    });
  } catch (const Error&) {
    if (message.starts_with('<')) message.clear();  // A proxy's web page.
  }
  std::string_view text = TrimSpace(std::string_view(message).substr(0, kLongestMessage));
  if (text.ends_with('.')) text.remove_suffix(1);
  return Printable(text);
}

}  // namespace

bool Location::CanExist() const {
  constexpr std::size_t kLongestName = 1024;
  return !name.empty() && name.size() <= kLongestName && !name.ends_with('/') && name != "." &&
         name != ".." && name.find_first_of(std::string_view("\r\n\0", 3)) == std::string::npos &&
         IsUtf8(name);
}

std::string Location::Object() const { return Collection() + "/" + PercentEncode(name); }

Location Locate(std::string_view path) {
  const std::string_view rest = path.substr(std::string_view("gs://").size());
  const std::string_view bucket = rest.substr(0, rest.find('/'));
  if (bucket.empty() || bucket.starts_with('.') || PercentEncode(bucket) != bucket) {
    throw Error(ErrorKind::kUsage,
                "{} names no bucket; write gs://BUCKET/FOLDER, where BUCKET has only letters, "
                "digits, dots, dashes and underscores",
                Printable(path));
  }
  return {std::string(bucket), std::string(rest.substr(std::min(rest.size(), bucket.size() + 1)))};
}

void AddParameter(std::string& target, std::string_view key, std::string_view value) {
  if (value.empty()) return;
  const char separator = target.find('?') == std::string::npos ? '?' : '&';
  target += fmt::format("{}{}={}", separator, key, PercentEncode(value));
}

std::string EncodeCrc32c(std::uint32_t crc32c) {
  const std::uint32_t big_endian = htonl(crc32c);
  return EncodeBase64({reinterpret_cast<const char*>(&big_endian), sizeof big_endian});
}

std::optional<std::uint32_t> DecodeCrc32c(std::string_view text) {
  std::uint32_t big_endian = 0;
  const std::optional<std::string> bytes = DecodeBase64(text);
  if (!bytes || bytes->size() != sizeof big_endian) return std::nullopt;
  std::memcpy(&big_endian, bytes->data(), sizeof big_endian);
  return ntohl(big_endian);
}

Revision Revision::Parse(std::string_view text) {
  const bool gzip = text.ends_with(kGzipMark);
  if (gzip) text.remove_suffix(kGzipMark.size());
  return {std::string(text), gzip};
}

std::string Revision::Text() const { return generation + std::string(gzip ? kGzipMark : ""); }

ObjectInfo ParseObject(const Location& location, const Json& resource) {
  const Revision version{std::to_string(NumberIn(resource.at("generation"))),
                         AsciiLower(resource.value("contentEncoding", "")) == "gzip"};
  return {.path = location.Root() + resource.at("name").get<std::string>(),
          .size = NumberIn(resource.at("size")),
          .version = version.Text(),
          .crc32c = version.gzip ? std::nullopt : DecodeCrc32c(resource.value("crc32c", ""))};
}

Error Failure(ErrorKind kind, Action action, std::string_view path, std::string_view cause) {
  return {kind, "cannot {} {}: {}", WordsFor(action).verb, Printable(path), cause};
}

Error Refusal(const Request& request, const Response& response) {
  const std::string message = ServerMessage(response);
  const std::string answer = fmt::format("Cloud Storage answered {}{}", response.status,
                                         message.empty() ? "" : " (" + message + ")");
  if (IsTransient(response.status)) return Failure(ErrorKind::kTransient, request, answer);
  if (response.status == 404) return MissingBucket(request.action, request.path);

  // The first two would fail for every object alike, so they are not one object's kPermission.
  if (response.status == 401) {
    return Failure(ErrorKind::kEnvironment, request,
                   answer +
                       ". Sign in with `gcloud auth application-default login`, or set "
                       "GOOGLE_APPLICATION_CREDENTIALS to a service account's key file");
  }
  if (AsciiLower(message).find("requester pays") != std::string::npos) {
    return Failure(ErrorKind::kEnvironment, request,
                   answer +
                       ". Name the project to bill with --billing-project or "
                       "SHARDLINE_BILLING_PROJECT");
  }
  if (response.status != 403) return Failure(ErrorKind::kIo, request, answer);
  if (message.find("serviceusage.services.use") != std::string::npos) {
    return Failure(ErrorKind::kEnvironment, request,
                   answer +
                       ". Grant this account roles/serviceusage.serviceUsageConsumer on the "
                       "billing project");
  }
  const ActionWords& words = WordsFor(request.action);
  return Failure(ErrorKind::kPermission, request,
                 fmt::format("{}. This account needs {}: grant it {} on the bucket {}", answer,
                             words.permission, words.role, Locate(request.path).bucket));
}

Error MissingBucket(Action action, std::string_view path) {
  const std::string bucket = Locate(path).bucket;
  return Failure(ErrorKind::kIo, action, path,
                 fmt::format("the bucket {0} does not exist. Check its name, or make it with "
                             "`gcloud storage buckets create gs://{0}`",
                             bucket));
}

Error InflatesTooFar(std::string_view path) {
  return Failure(ErrorKind::kData, Action::kRead, path,
                 "it is gzip-encoded and inflates past the limit of 1 GiB. Store it without "
                 "Content-Encoding");
}

}  // namespace shardline::storage::gcs
