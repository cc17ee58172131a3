#include "shardline/image/codecs/jpeg/jpeg_reader.h"

#include <fmt/core.h>
#include <jerror.h>

#include <algorithm>
#include <array>
#include <new>

#include "shardline/image/bytes.h"
#include "shardline/image/codecs/decoder.h"

namespace shardline::image {
namespace {

constexpr int kExifMarker = JPEG_APP0 + 1;
constexpr int kProfileMarker = JPEG_APP0 + 2;

[[noreturn]] void ThrowJpegError(j_common_ptr info) {
  std::array<char, JMSG_LENGTH_MAX> text{};
  info->err->format_message(info, text.data());
  if (static_cast<JpegErrors*>(info->err)->reached_end) throw Truncated("JPEG");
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
  auto& errors = *static_cast<JpegErrors*>(info->err);
  switch (errors.msg_code) {
    case JWRN_JPEG_EOF:
      if (!errors.end_marker_optional) ThrowJpegError(info);
      errors.reached_end = true;
      break;
    case JWRN_ADOBE_XFORM:
    case JWRN_EXTRANEOUS_DATA:
    case JWRN_JFIF_MAJOR:
    case JWRN_NOT_SEQUENTIAL:
      // Spare bytes in a file with no end are the zeros of an unfinished download.
      if (errors.reached_end) ThrowJpegError(info);
      break;
    default:
      ThrowJpegError(info);
  }
  errors.blemished = true;
}

// Each scan walks the whole picture, so a small file with many could take hours. They are counted
// before any is decoded. `rest` follows the first scan's header.
void LimitScans(std::string_view rest) {
  constexpr std::uint8_t kStartOfScan = 0xda;
  int scans = 1;
  for (std::size_t at = rest.find('\xff'); Holds(rest, at, 2); at = rest.find('\xff', at)) {
    const std::uint8_t marker = Unsigned(rest)[++at];
    if (marker == JPEG_EOI) return;
    const bool is_restart = marker >= JPEG_RST0 && marker < JPEG_RST0 + 8;
    if (marker < 0xc0 || marker == 0xff || is_restart) continue;  // These have no length.
    at += 1 + IntegerAt(rest, at + 1, 2, ByteOrder::kBig);
    if (marker == kStartOfScan && ++scans > kMaxJpegScans) {
      throw BadImage(
          reason::kTooLarge,
          fmt::format("the JPEG is past the limit of {} scans; save it as a baseline JPEG",
                      kMaxJpegScans));
    }
  }
}

}  // namespace

JpegErrors::JpegErrors() : jpeg_error_mgr{} {
  jpeg_std_error(this);
  error_exit = ThrowJpegError;
  emit_message = OnJpegMessage;
}

JpegReader::JpegReader(std::string_view file) : owner_(&info_, jpeg_destroy_decompress) {
  info_.err = &errors_;
  jpeg_create_decompress(&info_);
  info_.client_data = this;
  jpeg_mem_src(&info_, Unsigned(file), file.size());
  jpeg_set_marker_processor(&info_, kExifMarker, NoteMetadata);
  jpeg_set_marker_processor(&info_, kProfileMarker, NoteMetadata);
  jpeg_read_header(&info_, TRUE);

  size_ = CheckedSize(info_.image_width, info_.image_height);
  has_several_scans_ = jpeg_has_multiple_scans(&info_) != 0;
  if (has_several_scans_) LimitScans(Unread());
  if (info_.arith_code != 0) return;
  errors_.end_marker_optional = !has_several_scans_;
  // Huffman coding spends at least a bit on each block, and any 128 pixels have a block.
  if (Area(size_) / 128 > 8 * file.size()) throw Truncated("JPEG");
}

std::string_view JpegReader::Unread() const {
  return {reinterpret_cast<const char*>(info_.src->next_input_byte), info_.src->bytes_in_buffer};
}

// libjpeg's own saving of markers copies them, in time quadratic in their number.
boolean JpegReader::NoteMetadata(j_decompress_ptr info) {
  auto& reader = *static_cast<JpegReader*>(info->client_data);
  const std::string_view unread = reader.Unread();
  const std::size_t length = std::max(IntegerAt(unread, 0, 2, ByteOrder::kBig), 2U);
  if (length > unread.size()) throw Truncated("JPEG");
  info->src->next_input_byte += length;
  info->src->bytes_in_buffer -= length;

  constexpr std::size_t kPartNumberAt = 12;
  constexpr std::size_t kPartAt = 14;
  const std::string_view data = unread.substr(2, length - 2);
  if (info->unread_marker == kExifMarker) {
    if (reader.exif_.empty() && data.starts_with("Exif")) reader.exif_ = data;
  } else if (data.starts_with("ICC_PROFILE") && data.size() > kPartAt) {
    reader.profile_parts_[Unsigned(data)[kPartNumberAt]] = data.substr(kPartAt);
  }
  return TRUE;
}

std::string JpegReader::ColourProfile() const {
  std::string profile;
  for (const auto& [number, part] : profile_parts_) profile += part;
  return profile;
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

int JpegReader::ReductionFor(Size part, Size target, double margin) const {
  // Such colour is too coarse to reduce further, and libjpeg-turbo 2 misplaces it in scaled crops.
  if (std::max(info_.max_h_samp_factor, info_.max_v_samp_factor) > 2) return 1;

  const double room = std::min(static_cast<double>(part.width) / target.width,
                               static_cast<double>(part.height) / target.height);
  int reduction = 8;
  while (reduction > 1 && reduction * margin > room) reduction /= 2;
  return reduction;
}

}  // namespace shardline::image
