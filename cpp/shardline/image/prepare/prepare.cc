#include "shardline/image/prepare/prepare.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "shardline/base/text/text.h"
#include "shardline/image/codecs/decoder.h"
#include "shardline/image/codecs/jpeg/jpeg.h"
#include "shardline/image/codecs/jpeg/jpeg_reader.h"
#include "shardline/image/codecs/plain_png.h"
#include "shardline/image/codecs/raster.h"
#include "shardline/image/codecs/shared_library.h"
#include "shardline/image/encode.h"
#include "shardline/image/jpeg/index.h"
#include "shardline/image/jpeg/shrink.h"
#include "shardline/image/prepare/metadata.h"
#include "shardline/image/resize/resize.h"

namespace shardline::image {
namespace {

// TensorFlow refuses to decode 2^29 bytes or more, and is asked for three channels.
constexpr std::uint64_t kMaxStoredPixels = ((1 << 29) - 1) / 3;
// Leaves room in a record for names and labels.
constexpr std::uint64_t kMaxStoredBytes = 510'000'000;

// The size to store, and the word for it if it is not the source's.
struct StoredSize {
  Size size;
  std::string_view conversion = {};
};

StoredSize ChooseSize(Size source, const PrepareOptions& options) {
  StoredSize stored{source};
  const std::int64_t shorter = std::min(source.width, source.height);
  if (options.resize > 0 && shorter > options.resize) {
    const auto scale = [&](std::int64_t side) {
      return static_cast<int>((side * options.resize + shorter / 2) / shorter);
    };
    stored = {{scale(source.width), scale(source.height)}, "resized"};
  }

  const auto [width, height] = stored.size;
  const double longest = options.format == Format::kJpeg ? JPEG_MAX_DIMENSION : kMaxSide;
  const double fit = std::min(std::sqrt(static_cast<double>(kMaxStoredPixels) / Area(stored.size)),
                              longest / std::max(width, height));
  if (fit >= 1) return stored;
  const auto shrink = [&](int side) { return std::max(static_cast<int>(side * fit), 1); };
  return {{shrink(width), shrink(height)}, "oversized"};
}

// A bound on what conversion holds at once. Each step frees its input: decoding and resizing,
// then turning (two pictures), then encoding (a picture, and a file that may be growing).
std::uint64_t ConversionBytes(std::uint64_t decoding, Size source, Size target, Format format) {
  const std::uint64_t picture = Area(target) * 3;
  const std::uint64_t file = format == Format::kPng ? 2 * picture : picture;
  if (source == target) return decoding + file;
  return std::max(decoding + ResizeScratchBytes(source.width) + picture, picture + file);
}

// `pixels` have their stored size.
Prepared Store(Pixels pixels, Size source, int orientation, std::string_view conversion,
               const PrepareOptions& options) {
  pixels = TurnUpright(std::move(pixels), orientation);
  if (options.as_pixels) {
    constexpr int kFirstSideways = 5;
    if (orientation >= kFirstSideways) std::swap(source.width, source.height);
    return {.format = options.format,
            .size = pixels.size,
            .channels = pixels.channels,
            .conversion = conversion,
            .pixels = std::move(pixels),
            .unreduced = source};
  }
  const bool as_jpeg = options.format == Format::kJpeg;
  std::string encoded = as_jpeg ? EncodeJpeg(pixels, options.quality) : EncodePng(pixels);
  if (encoded.size() > kMaxStoredBytes) {
    throw BadImage(reason::kTooLarge,
                   "once converted, the image is past a record's limit of 512 MB; use --resize");
  }
  std::string index = as_jpeg ? jpeg::IndexOf(JpegReader(encoded)) : "";
  return {std::move(encoded), options.format, pixels.size,
          pixels.channels,    conversion,     std::move(index)};
}

// `decoded` is a picture of `source` pixels, made `reduction` times smaller.
Prepared Convert(Decoded decoded, Size source, int reduction, const StoredSize& stored,
                 const PrepareOptions& options) {
  Pixels pixels = std::move(decoded.pixels);
  if (!decoded.has_its_bands) ChooseBands(pixels, options.rendering.bands);
  if (source != stored.size) {
    Pixels resized = BlankPixels(stored.size, pixels.channels);
    const Box whole = Reduced({0, 0, source.width, source.height}, reduction);
    Resize({RowsOf(pixels), pixels.channels, whole, stored.size}, resized.data.data());
    pixels = std::move(resized);
  }
  Prepared prepared =
      Store(std::move(pixels), source, decoded.orientation, stored.conversion, options);
  prepared.losses = decoded.losses;
  return prepared;
}

// Finds out why a picture shows next to nothing, if it does.
void ExplainFlatness(const Codec& codec, std::string_view file, Rendering rendering,
                     Decoded& decoded) {
  constexpr int kFaintest = 16;
  const auto is_flat = [](const Pixels& pixels) {
    for (std::size_t i = 0; i < pixels.data.size(); ++i) {
      if (std::abs(pixels.data[i] - pixels.data[i % pixels.channels]) > kFaintest) return false;
    }
    return true;
  };
  if (!is_flat(decoded.pixels)) return;
  rendering.background = ContrastTo(rendering.background);
  const auto [darkest, brightest] = std::ranges::minmax(decoded.pixels.data);
  if (!is_flat(codec.decode(file, rendering).pixels)) {
    decoded.losses.blank = 1;
  } else if (decoded.losses.wide == 0 && brightest <= kFaintest && darkest < brightest) {
    decoded.losses.dark = 1;
  }
}

Decoded RenderFaithfully(const Codec& codec, std::string_view file, const Rendering& rendering) {
  Decoded decoded = codec.decode(file, rendering);
  if (decoded.losses.faint == 0) ExplainFlatness(codec, file, rendering, decoded);
  RequireSurvival(decoded.losses, rendering);
  return decoded;
}

Prepared PrepareOther(const Codec& codec, std::string_view file, const PrepareOptions& options,
                      MemoryBudget& budget) {
  const Header header = codec.read_header(file);
  const Size expected = ChooseSize(header.size, options).size;
  const MemoryBudget::Lease lease(
      budget, ConversionBytes(header.peak_bytes, header.size, expected, options.format));
  Decoded decoded = RenderFaithfully(codec, file, options.rendering);
  const Size size = decoded.pixels.size;  // A HEIF's header may differ.
  StoredSize stored = ChooseSize(size, options);
  if (stored.conversion.empty()) stored.conversion = codec.name;
  const bool may_keep = decoded.is_as_stored && options.format == Format::kPng &&
                        stored.size == size && options.rendering.bands.empty() &&
                        !options.as_pixels && file.size() <= kMaxStoredBytes;
  if (const std::optional<PlainPng> png = may_keep ? PlainPng::Of(file) : std::nullopt) {
    return {png->Bare(),       Format::kPng, size,          png->channels(),
            stored.conversion, "",           decoded.losses};
  }
  return Convert(std::move(decoded), size, 1, stored, options);
}

// The index of a JPEG that is fit to store, which is empty if it can have none. Indexing checks the
// file too, so libjpeg is asked only about the others.
std::optional<std::string> IndexIfClean(std::string_view file, const JpegReader& header) {
  std::string index = jpeg::IndexOf(header);
  if (index.empty() && !IsCleanJpeg(file)) return std::nullopt;
  return index;
}

// The JPEG with its coefficients written anew by `rewrite`, unless that declines or fails.
template <typename Rewrite>
std::optional<Prepared> Transcode(std::string_view file, const JpegReader& header, Rewrite rewrite,
                                  std::string_view conversion, MemoryBudget& budget) {
  const MemoryBudget::Lease lease(budget, header.CoefficientBytes() + 3 * file.size());
  try {
    std::optional<std::string> encoded = rewrite(file);
    auto index = encoded ? IndexIfClean(*encoded, JpegReader(*encoded)) : std::nullopt;
    if (!index) return std::nullopt;
    return Prepared{*std::move(encoded), Format::kJpeg, header.size(),
                    header.components(), conversion,    *std::move(index)};
  } catch (const BadImage&) {
    return std::nullopt;  // libjpeg reads some coefficients and samplings that it cannot write.
  }
}

// Keeps a JPEG's bytes, or at least its coefficients.
std::optional<Prepared> KeepJpeg(std::string& file, const JpegReader& header,
                                 const PrepareOptions& options, MemoryBudget& budget) {
  if (options.baseline && !header.IsBaseline()) {
    // A damaged file goes on, to be judged as it is without the option.
    if (auto recoded = Transcode(file, header, RecodeJpeg, "recoded", budget)) return recoded;
  }
  {
    const MemoryBudget::Lease lease(budget, header.WorkingBytes() + jpeg::ParseScanBytes(header));
    if (auto index = IndexIfClean(file, header)) {
      return Prepared{std::move(file),  Format::kJpeg, header.size(), header.components(), {},
                      *std::move(index)};
    }
  }
  return Transcode(file, header, RewriteJpeg, "repaired", budget);
}

Prepared PrepareJpeg(std::string& file, const PrepareOptions& options, MemoryBudget& budget) {
  const bool had_video = DropVideo(file);
  const JpegReader header(file);
  const bool as_it_is = options.rendering.bands.empty();
  StoredSize stored = ChooseSize(header.size(), options);
  if (stored.conversion.empty()) {
    if (header.components() == 4) {
      stored.conversion = "cmyk";
    } else if (header.Orientation() != kUpright) {
      stored.conversion = "rotated";
    } else if (!as_it_is || options.as_pixels) {
      stored.conversion = "bands";
    } else if (std::optional<Prepared> kept = KeepJpeg(file, header, options, budget)) {
      if (had_video && kept->conversion.empty()) kept->conversion = "trimmed";
      return *std::move(kept);
    } else {
      stored.conversion = "repaired";
    }
  }
  const int reduction = header.ReductionFor(header.size(), stored.size);
  const std::uint64_t decoding =
      header.WorkingBytes() + jpeg::ParseScanBytes(header) +
      Area(stored.size) * header.components() +
      Area(header.size()) / (reduction * reduction) * header.components();
  const MemoryBudget::Lease lease(
      budget, ConversionBytes(decoding, header.size(), stored.size, options.format));
  if (stored.conversion == "resized" && as_it_is) {
    const bool is_fine =
        options.format == Format::kPng || KeepsFullColour(stored.size, options.quality);
    const jpeg::Detail detail = is_fine ? jpeg::Detail::kFine : jpeg::Detail::kAsJpegKeeps;
    if (std::optional<Pixels> shrunk = jpeg::Shrink(header, stored.size, detail)) {
      return Store(*std::move(shrunk), header.size(), header.Orientation(), stored.conversion,
                   options);
    }
  }
  return Convert(DecodeJpeg(file, reduction), header.size(), reduction, stored, options);
}

}  // namespace

Prepared Prepare(std::string file, const PrepareOptions& options, MemoryBudget& budget) {
  const Codec& codec = Sniff(file);
  return &codec == &kJpegCodec ? PrepareJpeg(file, options, budget)
                               : PrepareOther(codec, file, options, budget);
}

Losses LossesOf(std::string_view file, const Rendering& rendering, MemoryBudget& budget) {
  const Codec& codec = Sniff(file);
  if (&codec == &kJpegCodec) return {};
  const MemoryBudget::Lease lease(budget, codec.read_header(file).peak_bytes);
  return RenderFaithfully(codec, file, rendering).losses;
}

std::string CodecVersions() {
  std::string versions;
  for (const Codec* codec :
       {&kJpegCodec, &kPngCodec, &kWebpCodec, &kGifCodec, &kTiffCodec, &kHeicCodec}) {
    versions += fmt::format("{}{} {}", versions.empty() ? "" : ", ", codec->name, codec->version());
  }
  return versions;
}

bool CodecsStillMatch(std::string_view earlier, std::string_view now) {
  return std::ranges::equal(SplitText(earlier, ','), SplitText(now, ','),
                            [](std::string_view before, std::string_view after) {
                              return before == after || before.ends_with(kAbsent);
                            });
}

}  // namespace shardline::image
