#include "shardline/image/codecs/tiff/tiff_file.h"

#include <array>
#include <cstdarg>
#include <cstdio>
#include <string>
#include <utility>

#include "shardline/image/bytes.h"
#include "shardline/image/codecs/decoder.h"

namespace shardline::image {
namespace {

// Before 4.5, libtiff's handlers are global and are told nothing of the file.
thread_local std::string tiff_complaint;

void NoteTiffError(const char* /*module*/, const char* format, va_list arguments) {
  if (!tiff_complaint.empty()) return;
  std::array<char, 256> text{};
  std::vsnprintf(text.data(), text.size(), format, arguments);
  tiff_complaint = text.data();
}

// Most warnings are about unknown tags, but these decoders only warn of lost data.
void NoteTiffWarning(const char* module, const char* format, va_list arguments) {
  const std::string_view source = module != nullptr ? module : "";
  if (source == "JPEGLib" || source.starts_with("Fax")) NoteTiffError(module, format, arguments);
}

}  // namespace

Libtiff::Libtiff() {
  TIFFSetErrorHandler(NoteTiffError);
  TIFFSetWarningHandler(NoteTiffWarning);
}

const Libtiff& Tiff() {
  static const Libtiff library;
  return library;
}

TiffFile::TiffFile(std::string_view bytes) : bytes_(bytes), tiff_(nullptr, Tiff().TIFFClose) {
  const auto write = [](thandle_t, void*, tmsize_t) { return tmsize_t{-1}; };
  const auto close = [](thandle_t) { return 0; };
  const auto size = [](thandle_t self) -> toff_t {
    return static_cast<TiffFile*>(self)->bytes_.size();
  };
  tiff_complaint.clear();
  tiff_.reset(
      Tiff().TIFFClientOpen("TIFF", "r", this, Read, write, Seek, close, size, nullptr, nullptr));
  if (!tiff_) Check(false);
  // A tag that libtiff could do without is no reason to refuse the picture.
  tiff_complaint.clear();
  ran_out_ = false;
}

void TiffFile::Check(bool succeeded) const {
  if (succeeded && tiff_complaint.empty()) return;
  throw ran_out_ ? Truncated("TIFF") : Corrupt("TIFF", tiff_complaint);
}

void TiffFile::CheckDataIsWhole() const {
  const std::uint32_t pieces = Tiff().TIFFIsTiled(get()) != 0 ? Tiff().TIFFNumberOfTiles(get())
                                                              : Tiff().TIFFNumberOfStrips(get());
  if (pieces > bytes_.size()) throw Truncated("TIFF");
  for (std::uint32_t i = 0; i < pieces; ++i) {
    if (!Holds(bytes_, Tiff().TIFFGetStrileOffset(get(), i),
               Tiff().TIFFGetStrileByteCount(get(), i))) {
      throw Truncated("TIFF");
    }
  }
}

tmsize_t TiffFile::Read(thandle_t handle, void* out, tmsize_t length) {
  auto& file = *static_cast<TiffFile*>(handle);
  const std::size_t read = file.position_ < file.bytes_.size()
                               ? file.bytes_.copy(static_cast<char*>(out), length, file.position_)
                               : 0;
  file.position_ += read;
  file.ran_out_ |= std::cmp_less(read, length);
  return static_cast<tmsize_t>(read);
}

toff_t TiffFile::Seek(thandle_t handle, toff_t offset, int whence) {
  auto& file = *static_cast<TiffFile*>(handle);
  if (whence == SEEK_CUR) offset += file.position_;
  if (whence == SEEK_END) offset += file.bytes_.size();
  return file.position_ = offset;
}

}  // namespace shardline::image
