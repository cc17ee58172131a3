#include "shardline/storage/gcs/api.h"

#include <algorithm>

#include "shardline/base/error.h"
#include "shardline/base/text.h"

namespace shardline::storage::gcs {
namespace {

constexpr std::string_view kBase64 =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
constexpr std::string_view kGzipMark = "+gzip";

bool IsUnreserved(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '-' ||
         c == '.' || c == '_' || c == '~';
}

std::string PercentEncode(std::string_view text) {
  std::string encoded;
  for (const char c : text) {
    if (IsUnreserved(c)) {
      encoded += c;
    } else {
      encoded += fmt::format("%{:02X}", static_cast<unsigned char>(c));
    }
  }
  return encoded;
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
  if (bucket.empty() || bucket.starts_with('.') || !std::ranges::all_of(bucket, IsUnreserved)) {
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
  const std::uint64_t bits = std::uint64_t{crc32c} << 4;
  std::string text;
  for (int shift = 30; shift >= 0; shift -= 6) text += kBase64[(bits >> shift) & 63];
  return text + "==";
}

std::optional<std::uint32_t> DecodeCrc32c(std::string_view text) {
  if (text.size() != 8 || !text.ends_with("==")) return std::nullopt;
  std::uint64_t bits = 0;
  for (const char c : text.substr(0, 6)) {
    const std::size_t digit = kBase64.find(c);
    if (digit == std::string_view::npos) return std::nullopt;
    bits = (bits << 6) | digit;
  }
  return static_cast<std::uint32_t>(bits >> 4);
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
