// PGM and PPM, as bytes or as text.

#include <cctype>
#include <utility>

#include "shardline/image/bytes.h"
#include "shardline/image/codecs/raster.h"

namespace shardline::image {
namespace {

class PnmReader {
 public:
  explicit PnmReader(std::string_view file)
      : unread_(file.substr(2)),
        is_text_(file[1] < '4'),
        bands_(file[1] == '3' || file[1] == '6' ? 3 : 1) {
    const std::int64_t width = TakeNumber();
    size_ = CheckedSize(width, TakeNumber());
    highest_ = TakeNumber();
    if (highest_ < 1 || highest_ > 65'535)
      throw Corrupt("PNM", "its highest value is not from 1 to 65,535");
    sample_bytes_ = highest_ > 255 && !is_text_ ? 2 : 1;
    const std::size_t bytes = Area(size_) * bands_ * sample_bytes_;
    if (unread_.size() <= bytes) throw Truncated("PNM");
    // One blank ends the header, but a program on Windows may write it as two bytes.
    unread_.remove_prefix(unread_.starts_with("\r\n") && unread_.size() == bytes + 2 ? 2 : 1);
  }

  Header header() const { return {size_, Area(size_) * 3}; }

  Decoded Decode(const Rendering& rendering) {
    Raster raster(size_,
                  {.bands = bands_, .colours = bands_, .range = {0, static_cast<double>(highest_)}},
                  rendering);
    for (std::size_t pixel = 0; pixel < Area(size_); ++pixel) {
      for (int band = 0; band < bands_; ++band) {
        raster.Set(pixel, band, static_cast<double>(is_text_ ? TakeNumber() : TakeSample()));
      }
    }
    return std::move(raster).Finish();
  }

 private:
  std::int64_t TakeNumber() {
    constexpr std::int64_t kPastAnyLimit = 1 << 30;
    const auto next = [&] { return unread_.empty() ? 0 : static_cast<unsigned char>(unread_[0]); };
    while (std::isspace(next()) != 0 || next() == '#') {
      unread_.remove_prefix(next() == '#' ? std::min(unread_.find_first_of("\r\n"), unread_.size())
                                          : 1);
    }
    if (unread_.empty()) throw Truncated("PNM");
    if (std::isdigit(next()) == 0) throw Corrupt("PNM", "there is no number where one belongs");
    std::int64_t number = 0;
    for (; std::isdigit(next()) != 0; unread_.remove_prefix(1)) {
      number = std::min((number * 10) + (next() - '0'), kPastAnyLimit);
    }
    return number;
  }

  std::int64_t TakeSample() {
    const std::uint32_t sample = IntegerAt(unread_, 0, sample_bytes_, ByteOrder::kBig);
    unread_.remove_prefix(sample_bytes_);
    return sample;
  }

  std::string_view unread_;
  const bool is_text_;
  const int bands_;
  Size size_;
  std::int64_t highest_ = 0;
  int sample_bytes_ = 1;
};

}  // namespace

const Codec kPnmCodec = CodecOf<PnmReader>("pnm", nullptr);

}  // namespace shardline::image
