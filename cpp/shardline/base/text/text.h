#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace shardline {

bool IsUtf8(std::string_view bytes);

// The composed (NFC) form. Bytes that are not UTF-8 come back unchanged.
std::string ComposeAccents(std::string_view text);

// For terminals: control characters and bytes that are not UTF-8 become \xNN.
std::string Printable(std::string_view bytes);

// For JSON, which holds only Unicode: each byte NN that is not UTF-8 becomes the four characters
// \xNN, and a backslash that would read as such an escape becomes \x5c. Other text is unchanged.
std::string EscapeBytes(std::string_view bytes);
std::string UnescapeBytes(std::string_view text);

// RFC 4648's standard alphabet, with padding and no line breaks.
std::string EncodeBase64(std::string_view bytes);
std::optional<std::string> DecodeBase64(std::string_view text);

std::string AsciiLower(std::string_view text);
std::string_view TrimSpace(std::string_view text);
std::vector<std::string_view> SplitText(std::string_view text, char separator);

// The whole of `text` as a number, or nothing.
std::optional<std::uint64_t> ParseUnsigned(std::string_view text);
std::optional<double> ParseDouble(std::string_view text);

std::string FormatCount(std::uint64_t count);  // 1,281,167
std::string FormatBytes(std::uint64_t bytes);  // 12.3 MB
std::string FormatDuration(double seconds);    // 1h 05m

// "1 image", "2,048 images"; `plural` is for nouns that do not just add an s.
std::string Counted(std::uint64_t count, std::string_view noun, std::string_view plural = "");

// The environment variable's value, or nothing when it is unset or empty.
std::optional<std::string> Environment(const char* name);

}  // namespace shardline
