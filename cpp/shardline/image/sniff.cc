#include "shardline/image/sniff.h"

namespace shardline::image {

const Codec& Sniff(std::string_view file) {
  if (file.starts_with("\xff\xd8")) return kJpegCodec;
  if (file.starts_with("\x89PNG")) return kPngCodec;
  if (file.empty()) throw BadImage(reason::kEmpty, "the file is empty");
  throw BadImage(reason::kNotAnImage, "the file is not an image");
}

}  // namespace shardline::image
