#include "shardline/image/prepare/metadata.h"

#include <algorithm>
#include <cstring>
#include <ranges>
#include <vector>

#include "shardline/image/bytes.h"
#include "shardline/image/jpeg/index.h"

namespace shardline::image {
namespace {

constexpr unsigned kEndMarker = 0xd9;
constexpr unsigned kScanMarker = 0xda;
constexpr unsigned kJfifMarker = 0xe0;
constexpr unsigned kAdobeMarker = 0xee;
constexpr unsigned kLastApplicationMarker = 0xef;
constexpr unsigned kCommentMarker = 0xfe;
constexpr std::size_t kSegmentHeadBytes = 4;  // The marker and the length.

// Calls `visit(marker, from, to)` for each segment that has a length, and returns the offset just
// past the end marker. A thumbnail's lies inside a segment, and is leapt over.
template <typename Visit>
std::size_t WalkSegments(std::string_view file, std::size_t scan_bytes, Visit visit) {
  for (std::size_t at = 2; (at = file.find('\xff', at)) < file.size() - 1;) {
    const unsigned marker = Unsigned(file)[at + 1];
    if (marker == kEndMarker) return at + 2;
    if (marker < 0xc0 || marker == 0xff || (marker >= 0xd0 && marker < kEndMarker)) {
      ++at;
      continue;
    }
    const std::size_t length = std::max(IntegerAt(file, at + 2, 2, ByteOrder::kBig), 2U);
    const std::size_t to = std::min(at + 2 + length, file.size());
    visit(marker, at, to);
    at = to;
    if (marker == kScanMarker && HasAt(file, at + scan_bytes, "\xff\xd9")) at += scan_bytes;
  }
  return file.size();
}

// The fixed parts of these two tell a decoder whether the colours are YCbCr or RGB.
std::size_t BytesThatDecodingNeeds(unsigned marker, std::string_view segment) {
  using namespace std::string_view_literals;
  std::size_t bytes = 0;
  if (marker == kJfifMarker && HasAt(segment, kSegmentHeadBytes, "JFIF\0"sv)) bytes = 18;
  if (marker == kAdobeMarker && HasAt(segment, kSegmentHeadBytes, "Adobe")) bytes = 16;
  return bytes <= segment.size() ? bytes : 0;
}

}  // namespace

std::string_view StripMetadata(std::span<char> jpeg, std::string_view index) {
  const std::string_view file(jpeg.data(), jpeg.size());
  if (!file.starts_with("\xff\xd8")) return file;

  struct Run {
    std::size_t from = 0;
    std::size_t to = 0;
  };
  std::vector<Run> kept(1);
  bool in_header = true;
  const auto visit = [&](unsigned marker, std::size_t from, std::size_t to) {
    if (marker == kScanMarker) in_header = false;
    if (marker != kCommentMarker && (marker < kJfifMarker || marker > kLastApplicationMarker))
      return;
    const std::size_t needed =
        in_header ? BytesThatDecodingNeeds(marker, file.substr(from, to - from)) : 0;
    if (needed > 0) {
      jpeg[from + 2] = 0;
      jpeg[from + 3] = static_cast<char>(needed - 2);
      // The size of its thumbnail.
      if (marker == kJfifMarker) std::ranges::fill(jpeg.subspan(from + needed - 2, 2), 0);
    }
    kept.back().to = from + needed;
    if (kept.back().from == kept.back().to) kept.pop_back();
    kept.push_back({.from = to});
  };
  const std::size_t end = WalkSegments(file, jpeg::ScanBytes(index), visit);
  kept.back().to = end;

  std::size_t start = end;
  for (const auto [from, to] : std::views::reverse(kept)) {
    start -= to - from;
    if (start != from) std::memmove(jpeg.data() + start, jpeg.data() + from, to - from);
  }
  return file.substr(start, end - start);
}

bool DropVideo(std::string& jpeg) {
  if (jpeg.ends_with("\xff\xd9")) return false;
  const std::size_t end = WalkSegments(jpeg, 0, [](unsigned, std::size_t, std::size_t) {});
  if (jpeg.find("ftyp", end) == std::string::npos) return false;
  jpeg.resize(end);
  return true;
}

}  // namespace shardline::image
