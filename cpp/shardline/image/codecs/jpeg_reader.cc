#include "shardline/image/codecs/jpeg_reader.h"

#include <fmt/core.h>
#include <jerror.h>

#include <algorithm>
#include <array>
#include <new>

#include "shardline/image/bytes.h"
#include "shardline/image/codecs/decoder.h"
#include "shardline/image/orientation.h"

namespace shardline::image {
namespace {

constexpr int kExifMarker = JPEG_APP0 + 1;
constexpr int kProfileMarker = JPEG_APP0 + 2;

[[noreturn]] void ThrowJpegError(j_common_ptr info) {
  std::array<char, JMSG_LENGTH_MAX> text{};
  info->err->format_message(info, text.data());
  switch (info->err->msg_code) {
    case JERR_OUT_OF_MEMORY:
      throw std::bad_alloc();
    case JWRN_JPEG_EOF:
      throw Truncated("JPEG");
    case JERR_IMAGE_TOO_BIG:
      throw BadImage(reason::kTooLarge, text.data());
    case JERR_BAD_PRECISION:
    case JERR_CONVERSION_NOTIMPL:
    case JERR_FRACT_SAMPLE_NOTIMPL:
    case JERR_NOT_COMPILED:
    case JERR_SOF_UNSUPPORTED:
      throw Unsupported(fmt::format("this kind of JPEG ({})", text.data()));
    default:
      throw Corrupt("JPEG", text.data());
  }
}

void OnJpegMessage(j_common_ptr info, int level) {
  if (level >= 0) return;  // Only a trace.
  switch (info->err->msg_code) {
    case JWRN_ADOBE_XFORM:
    case JWRN_BOGUS_ICC:
    case JWRN_EXTRANEOUS_DATA:
    case JWRN_JFIF_MAJOR:
    case JWRN_NOT_SEQUENTIAL:
      static_cast<JpegErrors*>(info->err)->blemished = true;
      break;
    default:
      ThrowJpegError(info);
  }
}

// Each scan walks the whole picture, so a small file with many could take hours.
void LimitScans(j_common_ptr info) {
  if (reinterpret_cast<j_decompress_ptr>(info)->input_scan_number > kMaxJpegScans) {
    throw BadImage(reason::kTooLarge,
                   fmt::format("the JPEG is past the limit of {} scans; save it again as a "
                               "baseline JPEG",
                               kMaxJpegScans));
  }
}

}  // namespace

JpegErrors::JpegErrors() : jpeg_error_mgr{} {
  jpeg_std_error(this);
  error_exit = ThrowJpegError;
  emit_message = OnJpegMessage;
}

JpegReader::JpegReader(std::string_view file, Metadata metadata)
    : owner_(&info_, jpeg_destroy_decompress) {
  info_.err = &errors_;
  jpeg_create_decompress(&info_);
  scan_limit_.progress_monitor = LimitScans;
  info_.progress = &scan_limit_;
  jpeg_mem_src(&info_, Unsigned(file), file.size());
  if (metadata == Metadata::kKeep) {
    jpeg_save_markers(&info_, kExifMarker, 0xffff);
    jpeg_save_markers(&info_, kProfileMarker, 0xffff);
  }
  jpeg_read_header(&info_, TRUE);
  size_ = CheckedSize(info_.image_width, info_.image_height);
  has_several_scans_ = jpeg_has_multiple_scans(&info_) != 0;
}

int JpegReader::Orientation() const {
  for (const auto* marker = info_.marker_list; marker != nullptr; marker = marker->next) {
    const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
    if (marker->marker == kExifMarker && data.starts_with("Exif")) return ExifOrientation(data);
  }
  return kUpright;
}

std::uint64_t JpegReader::CoefficientBytes() const {
  std::uint64_t blocks = 0;
  for (int c = 0; c < info_.num_components; ++c) {
    const jpeg_component_info& component = info_.comp_info[c];
    blocks += std::uint64_t{component.width_in_blocks + component.h_samp_factor} *
              (component.height_in_blocks + component.v_samp_factor);
  }
  return blocks * sizeof(JBLOCK);
}

std::uint64_t JpegReader::WorkingBytes() const {
  constexpr std::uint64_t kBufferedRows = 64;
  return kBufferedRows * size_.width * components() + (has_several_scans_ ? CoefficientBytes() : 0);
}

Size JpegReader::Start(int reduction, J_COLOR_SPACE colours) {
  info_.scale_num = 1;
  info_.scale_denom = reduction;
  info_.out_color_space = colours;
  jpeg_start_decompress(&info_);
  return {static_cast<int>(info_.output_width), static_cast<int>(info_.output_height)};
}

void JpegReader::ReadRows(OutputLines rows, int count) {
  std::array<JSAMPROW, 16> pointers{};
  for (int done = 0; done < count;) {
    const int wanted = std::min<int>(pointers.size(), count - done);
    for (int i = 0; i < wanted; ++i) pointers[i] = rows[done + i];
    const JDIMENSION read = jpeg_read_scanlines(&info_, pointers.data(), wanted);
    if (read == 0) throw Truncated("JPEG");
    done += static_cast<int>(read);
  }
}

int DctReduction(Size source, Size target) {
  // The DCT averages boxes of pixels, which aliases. Leaving the triangle filter this much to
  // shrink hides it.
  constexpr double kMargin = 2;
  const double room = std::min(static_cast<double>(source.width) / target.width,
                               static_cast<double>(source.height) / target.height);
  int reduction = 8;
  while (reduction > 1 && reduction * kMargin > room) reduction /= 2;
  return reduction;
}

}  // namespace shardline::image
