#pragma once

// The JSON API: its requests and replies, and how it spells names, checksums, objects and failures.

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "shardline/base/error.h"
#include "shardline/base/json/json.h"
#include "shardline/storage/storage.h"

namespace shardline::storage::gcs {

enum class Action : std::uint8_t { kList, kRead, kWrite, kDelete };

struct Request {
  // What it is for, in messages.
  Action action;
  std::string path;

  std::string method = "GET";
  std::string target;  // What follows the endpoint in the URL. May be a secret.
  std::vector<std::string> headers = {};
  std::string_view body = {};
  std::shared_ptr<const std::string> body_owner = {};

  // If false, a kTransient failure goes to the caller, who knows how to go on from it.
  bool repeatable = true;
  std::chrono::milliseconds delay = {};

  bool is_bulk = false;  // Whether decrypting the reply is work enough to share among threads.
  std::shared_ptr<std::string> memory = {};  // The reply's body may take it over.
};

struct Response {
  int status = 0;
  // Names are in lower case. The values of a repeated header are joined by commas.
  std::map<std::string, std::string, std::less<>> headers;
  std::string body;

  // Empty if absent.
  std::string_view Header(std::string_view name) const {
    const auto found = headers.find(name);
    return found == headers.end() ? std::string_view() : found->second;
  }
};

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

// These turn what went wrong with a request into an Error that says what to fix.

// "cannot read gs://bucket/name: CAUSE"
Error Failure(ErrorKind kind, Action action, std::string_view path, std::string_view cause);
inline Error Failure(ErrorKind kind, const Request& request, std::string_view cause) {
  return Failure(kind, request.action, request.path, cause);
}

// For a status that the caller has no use for. Those worth another try are kTransient.
Error Refusal(const Request& request, const Response& response);

// Never kNotFound, which callers take to be about one object.
Error MissingBucket(Action action, std::string_view path);

// For an object stored with Content-Encoding: gzip.
inline constexpr std::uint64_t kLargestInflated = std::uint64_t{1} << 30;
Error InflatesTooFar(std::string_view path);

inline bool IsTransient(int status) { return status == 408 || status == 429 || status >= 500; }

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
