#include "shardline/image/prepare/motion_photo.h"

#include "shardline/image/bytes.h"

namespace shardline::image {
namespace {

// Just past the end marker. A thumbnail's lies inside a segment, and is leapt over.
std::size_t EndOfJpeg(std::string_view file) {
  for (std::size_t at = 2; (at = file.find('\xff', at)) < file.size() - 1;) {
    const unsigned marker = static_cast<unsigned char>(file[at + 1]);
    if (marker == 0xd9) return at + 2;
    const bool has_length = marker >= 0xc0 && marker != 0xff && (marker < 0xd0 || marker > 0xd8);
    at += has_length ? 2 + IntegerAt(file, at + 2, 2, ByteOrder::kBig) : 1;
  }
  return file.size();
}

}  // namespace

bool DropVideo(std::string& jpeg) {
  if (jpeg.ends_with("\xff\xd9")) return false;
  const std::size_t end = EndOfJpeg(jpeg);
  if (jpeg.find("ftyp", end) == std::string::npos) return false;
  jpeg.resize(end);
  return true;
}

}  // namespace shardline::image
