#pragma once

#include <memory>
#include <optional>
#include <string>

#include "shardline/storage/gcs/http/client.h"
#include "shardline/storage/storage.h"

namespace shardline::storage::gcs {

// A create-only resumable upload that sends one 8 MiB chunk while the next is being filled.
// It resumes after a failure. If the service loses the upload when earlier chunks are no longer in
// memory, the result is kTransient: the owner must write the object again.
// `storage` reads whatever is already at `path`.
std::unique_ptr<Writer> StartUpload(Client& client, Storage& storage, const std::string& path);

// The same upload, for Storage::Replace.
std::unique_ptr<Writer> StartReplacing(Client& client, Storage& storage, const std::string& path,
                                       const std::optional<std::string>& version);

}  // namespace shardline::storage::gcs
