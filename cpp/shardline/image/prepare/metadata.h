#pragma once

// What a JPEG holds besides its picture.

#include <span>
#include <string>
#include <string_view>

namespace shardline::image {

// Leaves only what decoding needs: no EXIF, XMP, IPTC, profile, comment, thumbnail or maker's
// segment, and nothing after the end marker. It works in place, and moves the header up to the scan
// rather than the scan down. Any other bytes than a JPEG's are returned whole.
//
// The JPEG's `index`, if given, saves a search through its scan, and holds for the result too.
std::string_view StripMetadata(std::span<char> jpeg, std::string_view index = {});

// Cuts a JPEG off at its end marker if a video follows, as in a phone's motion photo. Says whether.
bool DropVideo(std::string& jpeg);

}  // namespace shardline::image
