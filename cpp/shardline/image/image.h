#pragma once

#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <vector>

namespace shardline::image {

inline constexpr std::uint64_t kMaxFileBytes = 256 << 20;
inline constexpr std::uint64_t kMaxPixels = 1 << 28;
inline constexpr int kMaxSide = 1'000'000;
inline constexpr int kMaxJpegScans = 500;

// What a dataset stores.
enum class Format : std::uint8_t { kJpeg, kPng };
inline constexpr std::uint8_t kJpegIndexVersion = 1;

struct Size {
  int width = 0;
  int height = 0;
  bool operator==(const Size&) const = default;
};

inline std::size_t Area(Size size) { return static_cast<std::size_t>(size.width) * size.height; }

struct Rect {
  int x = 0;
  int y = 0;
  int width = 0;
  int height = 0;
  bool operator==(const Rect&) const = default;
};

// 8-bit grey or RGB, rows packed from the top.
struct Pixels {
  Size size;
  int channels = 0;
  std::vector<std::uint8_t> data;
};

// Why an image is refused. Users' scripts depend on these words.
namespace reason {
inline constexpr const char* kEmpty = "empty";
inline constexpr const char* kZeros = "zeros";
inline constexpr const char* kHtml = "html";
inline constexpr const char* kNotAnImage = "not_an_image";
inline constexpr const char* kTruncated = "truncated";
inline constexpr const char* kCorrupt = "corrupt";
inline constexpr const char* kTooLarge = "too_large";
inline constexpr const char* kUnsupported = "unsupported";
inline constexpr const char* kBlank = "blank";
inline constexpr const char* kExtraBands = "extra_bands";
}  // namespace reason

// The fault lies in the image's bytes: a result to report, not a reason to stop a job.
class BadImage : public std::runtime_error {
 public:
  BadImage(const char* reason, const std::string& detail)
      : std::runtime_error(detail), reason_(reason) {}

  // A stable word for rejected.jsonl, such as "truncated".
  const char* reason() const { return reason_; }

 private:
  const char* reason_;
};

}  // namespace shardline::image
