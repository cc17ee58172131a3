#include <fmt/core.h>
#include <webp/decode.h>
#include <webp/demux.h>

#include <memory>
#include <utility>

#include "shardline/image/bytes.h"
#include "shardline/image/codecs/decoder.h"

namespace shardline::image {
namespace {

// Treats a still picture as an animation of one frame.
class WebpReader {
 public:
  explicit WebpReader(std::string_view file) : demuxer_(nullptr, WebPDemuxDelete) {
    if (!Holds(file, 8, IntegerAt(file, 4, 4, ByteOrder::kLittle))) throw Truncated("WebP");
    const WebPData data{Unsigned(file), file.size()};
    demuxer_.reset(WebPDemux(&data));
    if (!demuxer_) throw Corrupt("WebP", "its chunks make no sense");
    size_ = CheckedSize(WebPDemuxGetI(demuxer_.get(), WEBP_FF_CANVAS_WIDTH),
                        WebPDemuxGetI(demuxer_.get(), WEBP_FF_CANVAS_HEIGHT));
    // The demuxer has checked that each frame lies within the canvas.
    if (WebPDemuxGetFrame(demuxer_.get(), 1, &frame_) == 0) throw Corrupt("WebP", "no picture");
    const bool covers = Size{frame_.width, frame_.height} == size_;
    channels_ = covers && frame_.has_alpha == 0 ? 3 : 4;
  }

  // The lossless decoder, which alpha uses too, keeps a whole picture of its own.
  Header header() const { return {size_, Area(size_) * (channels_ + 5)}; }

  Decoded Decode(const Rendering& rendering) const {
    Pixels pixels = BlankPixels(size_, channels_);
    const int stride = size_.width * channels_;
    const std::size_t start =
        static_cast<std::size_t>(frame_.y_offset) * stride + frame_.x_offset * channels_;
    const auto decode = channels_ == 3 ? WebPDecodeRGBInto : WebPDecodeRGBAInto;
    if (decode(frame_.fragment.bytes, frame_.fragment.size, pixels.data.data() + start,
               pixels.data.size() - start, stride) == nullptr) {
      throw Corrupt("WebP", "its picture cannot be decoded");
    }
    LayOn(rendering.background, pixels);
    return {std::move(pixels), Orientation()};
  }

 private:
  int Orientation() const {
    WebPChunkIterator exif{};
    if (WebPDemuxGetChunk(demuxer_.get(), "EXIF", 1, &exif) == 0) return kUpright;
    return ExifOrientation({reinterpret_cast<const char*>(exif.chunk.bytes), exif.chunk.size});
  }

  std::unique_ptr<WebPDemuxer, decltype(&WebPDemuxDelete)> demuxer_;
  WebPIterator frame_{};
  Size size_;
  int channels_ = 0;
};

}  // namespace

const Codec kWebpCodec =
    CodecOf<WebpReader>("webp", [] { return fmt::format("{:06x}", WebPGetDecoderVersion()); });

}  // namespace shardline::image
