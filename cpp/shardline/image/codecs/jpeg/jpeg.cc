#include "shardline/image/codecs/jpeg/jpeg.h"

#include <fmt/core.h>

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "shardline/image/codecs/jpeg/cmyk.h"
#include "shardline/image/codecs/jpeg/jpeg_reader.h"
#include "shardline/image/encode.h"
#include "shardline/image/resize/resize.h"

namespace shardline::image {
namespace {

Header ReadJpegHeader(std::string_view file) {
  const JpegReader reader(file);
  return {reader.size(), reader.WorkingBytes() + Area(reader.size()) * reader.components()};
}

// A compressor that writes into a string.
class JpegWriter {
 public:
  explicit JpegWriter(std::size_t expected_bytes)
      : file_(expected_bytes + 1024, '\0'), owner_(&info_, jpeg_destroy_compress) {
    info_.err = &errors_;
    jpeg_create_compress(&info_);
    info_.client_data = this;
    info_.dest = &destination_;
    destination_.init_destination = [](j_compress_ptr info) { Of(info).WriteFrom(0); };
    destination_.empty_output_buffer = [](j_compress_ptr info) -> boolean {
      Of(info).Grow();
      return TRUE;
    };
    destination_.term_destination = [](j_compress_ptr) {};
  }

  jpeg_compress_struct* info() { return &info_; }

  std::string Finish() {
    jpeg_finish_compress(&info_);
    file_.resize(file_.size() - destination_.free_in_buffer);
    file_.shrink_to_fit();
    return std::move(file_);
  }

 private:
  static JpegWriter& Of(j_compress_ptr info) {
    return *static_cast<JpegWriter*>(info->client_data);
  }

  void WriteFrom(std::size_t offset) {
    destination_.next_output_byte = reinterpret_cast<JOCTET*>(file_.data()) + offset;
    destination_.free_in_buffer = file_.size() - offset;
  }

  void Grow() {
    const std::size_t written = file_.size();
    file_.resize(2 * written);
    WriteFrom(written);
  }

  std::string file_;
  JpegErrors errors_;
  jpeg_destination_mgr destination_{};
  jpeg_compress_struct info_{};
  std::unique_ptr<jpeg_compress_struct, void (*)(j_compress_ptr)> owner_;
};

std::string WriteCoefficients(JpegReader& reader, jvirt_barray_ptr* coefficients,
                              std::size_t expected_bytes) {
  JpegWriter writer(expected_bytes);
  // The source's version may be the very flaw that is being mended.
  reader.info()->saw_JFIF_marker = FALSE;
  jpeg_copy_critical_parameters(reader.info(), writer.info());
  writer.info()->optimize_coding = TRUE;
  jpeg_write_coefficients(writer.info(), coefficients);
  return writer.Finish();
}

// Decoders estimate the bits that a progressive JPEG never gave. A baseline one would say zero.
bool LacksScans(const jpeg_decompress_struct& info) {
  if (info.progressive_mode == 0) return false;
  return std::any_of(info.coef_bits, info.coef_bits + info.num_components, [](const auto& missing) {
    return std::ranges::count(missing, 0) != DCTSIZE2;
  });
}

}  // namespace

const Codec kJpegCodec{
    "jpeg", ReadJpegHeader,
    [](std::string_view file, const Rendering& /*rendering*/) { return DecodeJpeg(file, 1); },
    [] {
      return fmt::format("turbo {} with {} and index {}", LIBJPEG_TURBO_VERSION_NUMBER,
                         CmykVersion(), kJpegIndexVersion);
    }};

Decoded DecodeJpeg(std::string_view file, int reduction) {
  JpegReader reader(file);
  const int channels = reader.components();
  const J_COLOR_SPACE colours = channels == 1 ? JCS_GRAYSCALE : channels == 4 ? JCS_CMYK : JCS_RGB;
  const int orientation = reader.Orientation();
  // Photoshop stores ink inverted, and whoever writes its marker does likewise.
  const Ink ink = reader.info()->saw_Adobe_marker != 0 ? Ink::kInverted : Ink::kPlain;

  Pixels pixels = BlankPixels(reader.Start(reduction, colours), channels);
  reader.ReadRows({pixels.data.data(), RowsOf(pixels).stride}, pixels.size.height);
  reader.Finish();
  if (colours == JCS_CMYK) CmykToRgb(pixels, ink, reader.ColourProfile());
  return {std::move(pixels), orientation};
}

bool IsCleanJpeg(std::string_view file) {
  JpegReader reader(file);
  reader.info()->do_block_smoothing = FALSE;
  const Size size = reader.Start(8, JCS_RGB);
  std::vector<std::uint8_t> row(size.width * 3);
  reader.ReadRows({row.data(), 0}, size.height);
  reader.Finish();
  return !reader.blemished();
}

bool KeepsFullColour(Size size, int quality) {
  return std::min(size.width, size.height) <= 128 || quality >= 95;
}

std::string EncodeJpeg(const Pixels& pixels, int quality) {
  JpegWriter writer(pixels.data.size() / 8);
  jpeg_compress_struct* const info = writer.info();
  info->image_width = pixels.size.width;
  info->image_height = pixels.size.height;
  info->input_components = pixels.channels;
  info->in_color_space = pixels.channels == 1 ? JCS_GRAYSCALE : JCS_RGB;
  jpeg_set_defaults(info);
  jpeg_set_quality(info, quality, TRUE);
  if (KeepsFullColour(pixels.size, quality)) {
    info->comp_info[0].h_samp_factor = 1;
    info->comp_info[0].v_samp_factor = 1;
  }
  jpeg_start_compress(info, TRUE);
  const InputLines rows = RowsOf(pixels);
  while (info->next_scanline < info->image_height) {
    auto* row = const_cast<JSAMPROW>(rows[info->next_scanline]);
    jpeg_write_scanlines(info, &row, 1);
  }
  return writer.Finish();
}

std::string RewriteJpeg(std::string_view file) {
  JpegReader reader(file);
  return WriteCoefficients(reader, jpeg_read_coefficients(reader.info()), file.size());
}

std::optional<std::string> RecodeJpeg(std::string_view file) {
  JpegReader reader(file);
  jvirt_barray_ptr* const coefficients = jpeg_read_coefficients(reader.info());
  if (reader.blemished() || LacksScans(*reader.info())) return std::nullopt;
  return WriteCoefficients(reader, coefficients, file.size());
}

}  // namespace shardline::image
