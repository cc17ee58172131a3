#pragma once

#include "shardline/source/listing/entry_codec.h"

namespace shardline::pack {

using source::DecodeEntry;
using source::EncodeEntry;

}  // namespace shardline::pack
