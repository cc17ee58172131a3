#pragma once

// A row as bytes, for sorting. Not a stored format.

#include <cstddef>
#include <string>
#include <string_view>

#include "shardline/source/labels/parsing/rows.h"

namespace shardline::source {

// Replaces `bytes`. `file` is the number of the row's label file.
void EncodeRow(std::size_t file, const Row& row, std::string& bytes);
Row DecodeRow(std::string_view bytes, std::size_t& file);

// Equal for two rows that say the same on different lines.
std::string_view WithoutLine(std::string_view encoded_row);

}  // namespace shardline::source
