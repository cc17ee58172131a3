#pragma once

// How the JSON API spells names, checksums and objects.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "shardline/base/json/json.h"
#include "shardline/storage/gcs/http/failure.h"
#include "shardline/storage/gcs/http/http.h"
#include "shardline/storage/storage.h"

namespace shardline::storage::gcs {

struct Location {
  std::string bucket;
  std::string name;

  // gs://bucket/
  std::string Root() const { return "gs://" + bucket + "/"; }
  // Whether an object that is not a folder placeholder can have this name.
  bool CanExist() const;
  // The targets for the bucket's objects, and for this one.
  std::string Collection() const { return "/storage/v1/b/" + bucket + "/o"; }
  std::string Object() const;
};

// Splits gs://bucket/name. An impossible bucket name is kUsage.
Location Locate(std::string_view path);

// Adds key=value to the query of `target`, unless the value is empty.
void AddParameter(std::string& target, std::string_view key, std::string_view value);

// Base64 of four big-endian bytes.
std::string EncodeCrc32c(std::uint32_t crc32c);
std::optional<std::uint32_t> DecodeCrc32c(std::string_view text);

// What an ObjectInfo's version holds.
struct Revision {
  std::string generation;
  bool gzip = false;

  static Revision Parse(std::string_view text);
  std::string Text() const;
};

// The fields that ParseObject reads.
inline constexpr std::string_view kObjectFields = "name,size,generation,crc32c,contentEncoding";

// A gzip-encoded object still has its stored size here, and no checksum.
ObjectInfo ParseObject(const Location& location, const Json& resource);

// Calls `read` on the JSON of a successful reply. A garbled one is kTransient.
template <typename Read>
auto ReadReply(const Request& request, const Response& response, Read read) {
  if (response.status != 200 && response.status != 201) throw Refusal(request, response);
  try {
    return ReadJson(response.body, "the reply", read);
  } catch (const Error& error) {
    throw Failure(ErrorKind::kTransient, request, error.what());
  }
}

}  // namespace shardline::storage::gcs
