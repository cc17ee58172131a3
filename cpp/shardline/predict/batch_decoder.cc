#include "shardline/predict/batch_decoder.h"

#include <algorithm>
#include <utility>

#include "shardline/base/error.h"
#include "shardline/base/threads/cores.h"
#include "shardline/base/threads/thread_pool.h"
#include "shardline/image/resize/resize.h"
#include "shardline/storage/paths/path.h"

namespace shardline::predict {
namespace {

std::string Failure(std::string_view reason, std::string_view detail) {
  return fmt::format("{}: {}", reason, detail);
}

}  // namespace

BatchDecoder::BatchDecoder(storage::Storage& storage, View view, int threads)
    : storage_(storage), view_(std::move(view)), threads_(ThreadCount(threads)) {}

std::vector<std::string> BatchDecoder::DecodeFiles(const std::vector<std::string>& paths,
                                                   std::span<std::uint8_t> rgb) {
  constexpr int kReadsInFlight = 32;  // In a bucket, the threads mostly wait.
  const bool is_remote = !paths.empty() && !storage::Scheme(paths[0]).empty();
  std::vector<std::string> errors(paths.size());
  ParallelFor(paths.size(), std::max(threads_, is_remote ? kReadsInFlight : 1), [&](std::size_t i) {
    errors[i] = WithImageFile(storage_, paths[i], [&](std::string file) {
      Decode(std::move(file), view_.rendering, Slot(rgb, i));
    });
  });
  return errors;
}

std::vector<std::string> BatchDecoder::DecodeRecords(std::vector<std::string> images,
                                                     std::span<std::uint8_t> rgb) {
  std::vector<std::string> errors(images.size());
  ParallelFor(images.size(), threads_, [&](std::size_t i) {
    try {
      Decode(std::move(images[i]), {}, Slot(rgb, i));
    } catch (const image::BadImage& bad) {
      errors[i] = Failure(bad.reason(), bad.what());
    }
  });
  return errors;
}

std::span<std::uint8_t> BatchDecoder::Slot(std::span<std::uint8_t> rgb, std::size_t i) const {
  const std::size_t bytes = 3 * image::Area(view_.size);
  return rgb.subspan(i * bytes, bytes);
}

void BatchDecoder::Decode(std::string file, const image::Rendering& rendering,
                          std::span<std::uint8_t> rgb) {
  // A large photo is first shrunk as it is decoded, to where a second filter blurs it no more.
  const int enough = 3 * std::max(view_.size.width, view_.size.height);
  const image::Prepared prepared = image::Prepare(
      std::move(file), {.resize = enough, .rendering = rendering, .as_pixels = true}, budget_);
  const image::Pixels& pixels = prepared.pixels;

  // The crop is that of the whole picture, so once shrunk it has its edges inside pixels.
  const image::Size whole = prepared.unreduced;
  const image::Rect crop = loader::EvaluationCrop(view_.size, whole, view_.crop);
  const auto across = [&](int x) { return 1.0 * x * pixels.size.width / whole.width; };
  const auto down = [&](int y) { return 1.0 * y * pixels.size.height / whole.height; };
  const image::Box box = {across(crop.x), down(crop.y), across(crop.width), down(crop.height)};
  const image::Rect place = view_.crop == loader::EvalCrop::kPad
                                ? loader::PaddedPlace(whole, view_.size)
                                : image::Rect{0, 0, view_.size.width, view_.size.height};
  const image::Size size = {place.width, place.height};
  std::vector<std::uint8_t> picture(image::Area(size) * pixels.channels);
  image::Resize({image::RowsOf(pixels), pixels.channels, box, size}, picture.data());

  std::ranges::fill(rgb, 0);
  const std::uint8_t* in = picture.data();
  for (std::size_t y = place.y; std::cmp_less(y, place.y + place.height); ++y) {
    std::uint8_t* out = &rgb[3 * ((y * view_.size.width) + place.x)];
    for (int x = 0; x < place.width; ++x, in += pixels.channels) {
      out = pixels.channels == 3 ? std::copy_n(in, 3, out) : std::fill_n(out, 3, *in);
    }
  }
}

std::string WithImageFile(storage::Storage& storage, const std::string& path,
                          const std::function<void(std::string)>& use) {
  try {
    // One byte past the limit is enough to be refused.
    use(storage.Read({.path = path, .length = image::kMaxFileBytes + 1}).get());
    return "";
  } catch (const image::BadImage& bad) {
    return Failure(bad.reason(), bad.what());
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kNotFound) return Failure("missing", error.what());
    if (error.kind() == ErrorKind::kPermission) return Failure("unreadable", error.what());
    throw;
  }
}

}  // namespace shardline::predict
