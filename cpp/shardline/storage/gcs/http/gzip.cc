#include "shardline/storage/gcs/http/gzip.h"

#include <functional>

#include "shardline/storage/gcs/http/api.h"
#include "shardline/storage/inflater.h"

namespace shardline::storage::gcs {
namespace {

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

}  // namespace

Error InflatesTooFar(std::string_view path) {
  return Failure(ErrorKind::kData, Action::kRead, path,
                 "it is gzip-encoded and inflates past the limit of 1 GiB. Store it without "
                 "Content-Encoding");
}

std::uint64_t InflatedSize(std::string_view stored, std::string_view path) {
  if (!StartsLikeGzip(stored)) return stored.size();
  std::uint64_t size = 0;
  InflatePieces(stored, path, [&](std::string_view piece) {
    size += piece.size();
    return size <= kLargestInflated;
  });
  return size;
}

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

}  // namespace shardline::storage::gcs
