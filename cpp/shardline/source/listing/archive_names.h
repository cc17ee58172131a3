#pragma once

// Archives as their names show them: those that we read, those that we do not, and parts of either.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "shardline/storage/storage.h"

namespace shardline::source {

// The name without its extension, if that is of an archive that we read.
std::optional<std::string_view> ArchiveStem(std::string_view path);

// The archives that a path stands for: one, or those that fit a pattern or a range such as
// {00..15}.
std::vector<storage::ObjectInfo> ArchivesAt(storage::Storage& storage, const std::string& path);

// Whether the name is that of any archive, or of a part of one.
bool NamesSomeArchive(std::string_view path);

// Throws kUsage, with the way to make it readable, if it is a part or in a format that is not read.
void RefuseUnreadArchive(std::string_view path);

}  // namespace shardline::source
