#include "shardline/storage/gcs/gzip.h"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <functional>
#include <memory>
#include <new>

#include "shardline/storage/gcs/failure.h"

namespace shardline::storage::gcs {
namespace {

bool StartsLikeGzip(std::string_view bytes) { return bytes.starts_with("\x1f\x8b"); }

// Passes on the content of every member, piece by piece, until `take` returns false.
void InflatePieces(std::string_view stored, std::string_view path,
                   const std::function<bool(std::string_view)>& take) {
  constexpr int kGzipWrapper = 16;
  z_stream stream = {};
  if (inflateInit2(&stream, MAX_WBITS + kGzipWrapper) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, int (*)(z_stream*)> closer(&stream, inflateEnd);
  std::string piece(64 << 10, '\0');
  while (true) {
    const auto offered = static_cast<uInt>(std::min<std::uint64_t>(stored.size(), 1 << 30));
    stream.next_in = reinterpret_cast<const Bytef*>(stored.data());
    stream.avail_in = offered;
    stream.next_out = reinterpret_cast<Bytef*>(piece.data());
    stream.avail_out = piece.size();
    const int status = inflate(&stream, Z_NO_FLUSH);
    if (status != Z_OK && status != Z_STREAM_END) {
      throw Failure(ErrorKind::kData, Action::kRead, path,
                    "its gzip encoding is damaged or cut short. Upload it again");
    }
    stored.remove_prefix(offered - stream.avail_in);
    if (!take(std::string_view(piece).substr(0, piece.size() - stream.avail_out))) return;
    if (status == Z_STREAM_END) {
      if (!StartsLikeGzip(stored)) return;
      inflateReset(&stream);
    }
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
