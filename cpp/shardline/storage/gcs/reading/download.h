#pragma once

#include <cstdint>
#include <future>
#include <string>

#include "shardline/storage/gcs/http/client.h"
#include "shardline/storage/storage.h"

namespace shardline::storage::gcs {

// What the service sent for one read.
struct Download {
  enum class Kind : std::uint8_t {
    kContent,     // The bytes asked for.
    kGzip,        // A whole object, still to be inflated.
    kPartOfGzip,  // The range applied to the stored bytes, so it is of no use.
    kPastTheEnd,  // The range starts after the stored bytes.
    kMissing,     // The object, or perhaps the bucket.
  };

  Kind kind;
  std::string bytes = {};
};

Request DownloadRequest(const ReadRequest& read);

// A reply that covers a whole object is checked against its CRC32C; a mismatch is kTransient.
Download ParseDownload(const ReadRequest& read, const Request& request, Response&& response);

// The two together.
std::future<Download> StartDownload(Client& client, const ReadRequest& read);

// The part of `content` that `read` asks for.
std::string_view Slice(std::string_view content, const ReadRequest& read);

Error Changed(std::string_view path);

}  // namespace shardline::storage::gcs
