#pragma once

#include <string>
#include <string_view>

#include "shardline/source/entry.h"

namespace shardline::pack {

// An entry in few bytes, to hold by the million or send between workers. Not a stored format.
std::string EncodeEntry(const source::Entry& entry);
source::Entry DecodeEntry(std::string_view bytes);

}  // namespace shardline::pack
