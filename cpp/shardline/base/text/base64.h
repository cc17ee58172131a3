#pragma once

// RFC 4648's standard alphabet, with padding and no line breaks.

#include <optional>
#include <string>
#include <string_view>

namespace shardline {

std::string EncodeBase64(std::string_view bytes);

// Nothing for text that EncodeBase64 could not have made.
std::optional<std::string> DecodeBase64(std::string_view text);

}  // namespace shardline
