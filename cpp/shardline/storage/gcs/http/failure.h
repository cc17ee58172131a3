#pragma once

// Turns what went wrong with a request into an Error that says what to fix.

#include <string_view>

#include "shardline/base/error.h"
#include "shardline/storage/gcs/http/http.h"

namespace shardline::storage::gcs {

// "cannot read gs://bucket/name: CAUSE"
Error Failure(ErrorKind kind, Action action, std::string_view path, std::string_view cause);
inline Error Failure(ErrorKind kind, const Request& request, std::string_view cause) {
  return Failure(kind, request.action, request.path, cause);
}

// For a status that the caller has no use for. Those worth another try are kTransient.
Error Refusal(const Request& request, const Response& response);

// Never kNotFound, which callers take to be about one object.
Error MissingBucket(Action action, std::string_view path);

inline bool IsTransient(int status) { return status == 408 || status == 429 || status >= 500; }

}  // namespace shardline::storage::gcs
