#pragma once

// An entry as bytes, to hold in memory or to send to another worker. Not a stored format.

#include <string>
#include <string_view>
#include <vector>

#include "shardline/source/entry.h"

namespace shardline::source {

std::string EncodeEntry(const Entry& entry);
Entry DecodeEntry(std::string_view bytes);

// A batch is entries end to end, so batches joined are a batch, and so is the empty string.
void AddToBatch(std::string& batch, const Entry& entry);
std::vector<Entry> DecodeBatch(std::string_view batch);
}  // namespace shardline::source
