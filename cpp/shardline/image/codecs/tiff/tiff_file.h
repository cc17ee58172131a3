#pragma once

#include <tiffio.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "shardline/image/codecs/decoder.h"
#include "shardline/image/codecs/shared_library.h"

namespace shardline::image {

struct Libtiff {
  SharedLibrary library{
      {"TIFF", {"libtiff.so.6", "libtiff.so.5"}, "SHARDLINE_LIBTIFF", "libtiff6"}};
  SHARDLINE_IMPORT(TIFFClientOpen);
  SHARDLINE_IMPORT(TIFFClose);
  SHARDLINE_IMPORT(TIFFGetFieldDefaulted);
  SHARDLINE_IMPORT(TIFFGetStrileByteCount);
  SHARDLINE_IMPORT(TIFFGetStrileOffset);
  SHARDLINE_IMPORT(TIFFGetVersion);
  SHARDLINE_IMPORT(TIFFIsTiled);
  SHARDLINE_IMPORT(TIFFNumberOfStrips);
  SHARDLINE_IMPORT(TIFFNumberOfTiles);
  SHARDLINE_IMPORT(TIFFReadEncodedStrip);
  SHARDLINE_IMPORT(TIFFReadEncodedTile);
  SHARDLINE_IMPORT(TIFFRGBAImageBegin);
  SHARDLINE_IMPORT(TIFFRGBAImageEnd);
  SHARDLINE_IMPORT(TIFFRGBAImageGet);
  SHARDLINE_IMPORT(TIFFSetErrorHandler);
  SHARDLINE_IMPORT(TIFFSetWarningHandler);
  SHARDLINE_IMPORT(TIFFStripSize64);
  SHARDLINE_IMPORT(TIFFTileSize64);

  Libtiff();
};

// Throws kEnvironment if this machine has none.
const Libtiff& Tiff();

// A TIFF in memory, open at its first picture. A thread may have one at a time.
class TiffFile {
 public:
  explicit TiffFile(std::string_view bytes);
  TiffFile(const TiffFile&) = delete;
  TiffFile& operator=(const TiffFile&) = delete;

  TIFF* get() const { return tiff_.get(); }

  // `Integer` must be the tag's own type. Zero if the tag is absent and has no default.
  template <typename Integer>
  Integer Tag(std::uint32_t tag) const {
    Integer value = 0;
    Tiff().TIFFGetFieldDefaulted(get(), tag, &value);
    return value;
  }

  // Throws BadImage unless the picture's strips or tiles all lie within the file.
  void CheckDataIsWhole() const;

  // Throws BadImage if a call to libtiff failed, or complained of the picture's data.
  void Check(bool succeeded) const;

 private:
  static tmsize_t Read(thandle_t handle, void* out, tmsize_t length);
  static toff_t Seek(thandle_t handle, toff_t offset, int whence);

  std::string_view bytes_;
  std::uint64_t position_ = 0;
  bool ran_out_ = false;
  std::unique_ptr<TIFF, void (*)(TIFF*)> tiff_;
};

// TIFFs that libtiff's RGBA interface would get wrong: signed, wide, or of many bands.

// What the sample after the colours is. libtiff takes any for alpha, but it may be infrared.
Alpha AlphaOf(const TiffFile& file);

// Nothing for a picture that is better left to that interface.
std::optional<Decoded> DecodeSamples(const TiffFile& file, Size size, const Rendering& rendering);

}  // namespace shardline::image
