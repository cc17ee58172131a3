#pragma once

// clang-format off
#include <cstdio>  // jpeglib.h uses FILE without declaring it.
#include <jpeglib.h>
// clang-format on

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "shardline/image/codecs/orientation.h"
#include "shardline/image/image.h"
#include "shardline/image/simd/kernels.h"

namespace shardline::image {

// Turns libjpeg's errors, and its warnings of lost data, into BadImage. The exception unwinds
// through libjpeg, which keeps all it owns in pools that its destructor frees.
struct JpegErrors : jpeg_error_mgr {
  JpegErrors();

  // There was a flaw that leaves the picture whole, but that TensorFlow would warn of.
  bool blemished = false;
  // Whether a missing end marker is only such a flaw, because missing data would show by itself.
  bool end_marker_optional = false;
  bool reached_end = false;
};

// One pass over one JPEG. Everything throws BadImage.
//
// A reader is never reused: libjpeg would lend one file's tables to the next that lacks them.
class JpegReader {
 public:
  // Reads the header and checks it against the limits. `file` must outlive the reader.
  explicit JpegReader(std::string_view file);
  JpegReader(const JpegReader&) = delete;
  JpegReader& operator=(const JpegReader&) = delete;

  Size size() const { return size_; }
  int components() const { return info_.num_components; }
  bool blemished() const { return errors_.blemished; }
  // Whether it has one sequential Huffman scan, as an index needs.
  bool IsBaseline() const { return !has_several_scans_ && info_.arith_code == 0; }
  int Orientation() const { return ExifOrientation(exif_); }
  std::string ColourProfile() const;

  // What the picture's coefficients take, and what libjpeg holds while it decodes.
  std::uint64_t CoefficientBytes() const;
  std::uint64_t WorkingBytes() const;

  // The greatest reduction in the DCT that leaves enough detail to resize `part` to `target`.
  // libjpeg averages boxes of pixels, which aliases. Leaving `margin` to the resize hides it.
  int ReductionFor(Size part, Size target, double margin = 2) const;

  // Begins decoding at 1/`reduction` of the size, which is 1, 2, 4 or 8. Returns that size.
  Size Start(int reduction, J_COLOR_SPACE colours);
  void ReadRows(OutputLines rows, int count);
  // Reads on to the end marker.
  void Finish() { jpeg_finish_decompress(&info_); }

  jpeg_decompress_struct* info() { return &info_; }
  const jpeg_decompress_struct* info() const { return &info_; }
  // Before Start, this begins with the first scan's data.
  std::string_view Unread() const;

 private:
  static boolean NoteMetadata(j_decompress_ptr info);

  JpegErrors errors_;
  jpeg_decompress_struct info_{};
  std::unique_ptr<jpeg_decompress_struct, void (*)(j_decompress_ptr)> owner_;
  Size size_;
  bool has_several_scans_ = false;
  std::string_view exif_;
  std::map<std::uint8_t, std::string_view> profile_parts_;
};

}  // namespace shardline::image
