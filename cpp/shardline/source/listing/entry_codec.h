#pragma once

// An entry as bytes, to hold in memory or to send to another worker. Not a stored format.

#include <string>
#include <string_view>

#include "shardline/source/entry.h"

namespace shardline::source {

std::string EncodeEntry(const Entry& entry);
Entry DecodeEntry(std::string_view bytes);

}  // namespace shardline::source
