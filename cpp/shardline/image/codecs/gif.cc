#include <fmt/core.h>
#include <gif_lib.h>

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "shardline/image/codecs/decoder.h"

namespace shardline::image {
namespace {

// Decodes the first frame. Later ones are only checked to be all there.
class GifReader {
 public:
  explicit GifReader(std::string_view file) : unread_(file) {
    int error = 0;
    gif_.reset(DGifOpen(this, Read, &error));
    if (!gif_) Fail(error);
    if (!SeekFrame()) throw Corrupt("GIF", "no picture");
    const GifImageDesc& frame = gif_->Image;
    CheckedSize(frame.Width, frame.Height);
    size_ = CheckedSize(std::max(gif_->SWidth, frame.Left + frame.Width),
                        std::max(gif_->SHeight, frame.Top + frame.Height));
  }

  Header header() const { return {size_, Area(size_) * 3}; }

  Decoded Decode(const Rendering& rendering) {
    const Palette palette = FramePalette(rendering.background);
    Pixels pixels = BlankPixels(size_, 3);
    Fill(pixels, Background(rendering.background));
    const GifImageDesc& frame = gif_->Image;
    std::vector<GifPixelType> line(frame.Width);
    for (const int y : RowOrder()) {
      Check(DGifGetLine(gif_.get(), line.data(), frame.Width));
      std::uint8_t* out =
          &pixels.data[(static_cast<std::size_t>(frame.Top + y) * size_.width + frame.Left) * 3];
      for (const GifPixelType index : line) out = std::ranges::copy(palette[index], out).out;
    }
    // Some programs leave out the trailer.
    while (!unread_.empty() && SeekFrame()) SkipFrame();
    return {std::move(pixels)};
  }

 private:
  struct Close {
    void operator()(GifFileType* gif) const { DGifCloseFile(gif, nullptr); }
  };

  static int Read(GifFileType* gif, GifByteType* out, int length) {
    auto& reader = *static_cast<GifReader*>(gif->UserData);
    const std::size_t read = reader.unread_.copy(reinterpret_cast<char*>(out), length);
    reader.unread_.remove_prefix(read);
    reader.ran_out_ |= std::cmp_less(read, length);
    return static_cast<int>(read);
  }

  [[noreturn]] void Fail(int error) const {
    if (ran_out_) throw Truncated("GIF");
    const char* const cause = GifErrorString(error);
    throw Corrupt("GIF", cause != nullptr ? cause : "unknown error");
  }

  void Check(int status) const {
    if (status == GIF_ERROR) Fail(gif_->Error);
  }

  // Reads through the next frame's descriptor. False at the trailer.
  bool SeekFrame() {
    for (;;) {
      // Stray bytes between blocks are common, and browsers pass over them.
      unread_.remove_prefix(std::min(unread_.find_first_of(",!;"), unread_.size()));
      GifRecordType type = UNDEFINED_RECORD_TYPE;
      Check(DGifGetRecordType(gif_.get(), &type));
      if (type == TERMINATE_RECORD_TYPE) return false;
      if (type == IMAGE_DESC_RECORD_TYPE) break;
      ReadExtension();
    }
    Check(DGifGetImageHeader(gif_.get()));
    return true;
  }

  void ReadExtension() {
    int code = 0;
    GifByteType* block = nullptr;
    Check(DGifGetExtension(gif_.get(), &code, &block));
    GraphicsControlBlock control{};
    if (code == GRAPHICS_EXT_FUNC_CODE && block != nullptr &&
        DGifExtensionToGCB(block[0], block + 1, &control) == GIF_OK) {
      transparent_ = control.TransparentColor;
    }
    while (block != nullptr) Check(DGifGetExtensionNext(gif_.get(), &block));
  }

  void SkipFrame() {
    int code_size = 0;
    GifByteType* block = nullptr;
    Check(DGifGetCode(gif_.get(), &code_size, &block));
    while (block != nullptr) Check(DGifGetCodeNext(gif_.get(), &block));
  }

  Palette FramePalette(Colour behind) const {
    const ColorMapObject* const map =
        gif_->Image.ColorMap != nullptr ? gif_->Image.ColorMap : gif_->SColorMap;
    if (map == nullptr) throw Corrupt("GIF", "no palette");
    Palette palette{};
    for (int i = 0; i < std::min<int>(map->ColorCount, palette.size()); ++i) {
      palette[i] = ToColour(map->Colors[i]);
    }
    if (transparent_ != NO_TRANSPARENT_COLOR) palette[transparent_] = behind;
    return palette;
  }

  // What shows around a frame that is smaller than the picture.
  Colour Background(Colour behind) const {
    const ColorMapObject* const map = gif_->SColorMap;
    const int index = gif_->SBackGroundColor;
    if (transparent_ != NO_TRANSPARENT_COLOR || map == nullptr || index >= map->ColorCount) {
      return behind;
    }
    return ToColour(map->Colors[index]);
  }

  static Colour ToColour(GifColorType colour) { return {colour.Red, colour.Green, colour.Blue}; }

  std::vector<int> RowOrder() const {
    using Passes = std::vector<std::pair<int, int>>;
    std::vector<int> rows;
    for (const auto& [first, step] :
         gif_->Image.Interlace ? Passes{{0, 8}, {4, 8}, {2, 4}, {1, 2}} : Passes{{0, 1}}) {
      for (int y = first; y < gif_->Image.Height; y += step) rows.push_back(y);
    }
    return rows;
  }

  std::string_view unread_;
  bool ran_out_ = false;
  std::unique_ptr<GifFileType, Close> gif_;
  Size size_;
  int transparent_ = NO_TRANSPARENT_COLOR;
};

}  // namespace

const Codec kGifCodec = CodecOf<GifReader>(
    "gif", [] { return fmt::format("{}.{}.{}", GIFLIB_MAJOR, GIFLIB_MINOR, GIFLIB_RELEASE); });

}  // namespace shardline::image
