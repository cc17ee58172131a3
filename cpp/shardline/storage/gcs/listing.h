#pragma once

#include <memory>

#include "shardline/storage/gcs/http/client.h"
#include "shardline/storage/gcs/reading/reader.h"
#include "shardline/storage/storage.h"

namespace shardline::storage::gcs {

// A long listing fetches each page while the caller works on the one before.
// Leaves out folder placeholders.
std::unique_ptr<Listing> ListBucket(Client& client, Reader& reader, const ListRequest& request);

}  // namespace shardline::storage::gcs
