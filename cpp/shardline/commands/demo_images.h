#pragma once

#include <string>

#include "shardline/storage/storage.h"

namespace shardline::commands {

// Class folders of coloured shapes, with the odd and broken files that real collections have.
// Always the same bytes, so writing them again changes nothing.
void WriteDemoImages(storage::Storage& storage, const std::string& folder);

}  // namespace shardline::commands
