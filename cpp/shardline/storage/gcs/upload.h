#pragma once

#include <memory>
#include <optional>
#include <string>

#include "shardline/storage/gcs/http/client.h"
#include "shardline/storage/storage.h"

namespace shardline::storage::gcs {

// Storage::Create or Storage::Replace, as a resumable upload that sends one 8 MiB chunk while the
// next is being filled. It resumes after a failure. If the service loses the upload when earlier
// chunks are no longer in memory, the result is kTransient: the owner must write the object again.
// `version` is the condition of Storage::Replace. `storage` reads whatever is already at `path`.
std::unique_ptr<Writer> StartUpload(Client& client, Storage& storage, const std::string& path,
                                    bool replaces, const std::optional<std::string>& version);

}  // namespace shardline::storage::gcs
