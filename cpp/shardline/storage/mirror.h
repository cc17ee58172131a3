#pragma once

// Copying whole folders within one store. Their paths do not end in a slash.

#include <string>
#include <string_view>

#include "shardline/storage/storage.h"

namespace shardline::storage {

// Copies the files that `to` lacks. The one called `last` comes last.
void CopyMissing(Storage& storage, const std::string& from, const std::string& to,
                 std::string_view last = "");

// Makes `to` hold what `from` does, which may be nothing. A disk changes in one step. In a bucket
// the file called `last` is absent meanwhile, so nobody takes the folder for whole.
void Mirror(Storage& storage, const std::string& from, const std::string& to,
            std::string_view last);

}  // namespace shardline::storage
