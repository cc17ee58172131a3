#include "shardline/storage/gcs/http/api.h"

#include <arpa/inet.h>
#include <curl/curl.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <new>

#include "shardline/base/error.h"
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

}  // namespace shardline::storage::gcs
