#include "shardline/predict/batch_decoder.h"

#include <algorithm>
#include <utility>

#include "shardline/base/error.h"
#include "shardline/base/json/json.h"
#include "shardline/base/threads/cores.h"
#include "shardline/base/threads/thread_pool.h"
#include "shardline/image/prepare/prepare.h"
#include "shardline/image/resize/resize.h"
#include "shardline/loader/render.h"
#include "shardline/pack/options.h"
#include "shardline/storage/paths/path.h"

namespace shardline::predict {

View ViewOf(std::string_view card) {
  return ReadJson(card, "the model's card", [](const Json& json) {
    using enum loader::EvalCrop;
    const Json& size = json.at("size");
    const std::string crop = json.at("eval_crop");
    const loader::EvalCrop whole = crop == "pad" ? kPad : kFull;
    // A number is its own front and back.
    return View{{size.back().get<int>(), size.front().get<int>()},
                crop == "center" ? kCenter : whole,
                pack::RenderingFromJson(json.value("rendering", Json::object()))};
  });
}

BatchDecoder::BatchDecoder(storage::Storage& storage, View view, int threads)
    : storage_(storage), view_(std::move(view)), threads_(ThreadCount(threads)) {}

std::vector<std::string> BatchDecoder::DecodeFiles(const std::vector<std::string>& paths,
                                                   std::span<std::uint8_t> rgb) {
  constexpr int kReadsInFlight = 32;  // In a bucket, the threads mostly wait.
  const bool is_remote = !paths.empty() && !storage::Scheme(paths[0]).empty();
  const auto read = [&](std::size_t i) {
    // One byte past the limit is enough to be refused.
    return storage_.Read({.path = paths[i], .length = image::kMaxFileBytes + 1}).get();
  };
  const int threads = std::max(threads_, is_remote ? kReadsInFlight : 1);
  return DecodeEach(paths.size(), threads, read, view_.rendering, rgb);
}

std::vector<std::string> BatchDecoder::DecodeRecords(std::vector<std::string> images,
                                                     std::span<std::uint8_t> rgb) {
  const auto take = [&](std::size_t i) { return std::move(images[i]); };
  return DecodeEach(images.size(), threads_, take, {}, rgb);
}

std::vector<std::string> BatchDecoder::DecodeEach(
    std::size_t count, int threads, const std::function<std::string(std::size_t)>& read,
    const image::Rendering& rendering, std::span<std::uint8_t> rgb) {
  const std::size_t bytes = 3 * image::Area(view_.size);
  std::vector<std::string> errors(count);
  ParallelFor(count, threads, [&](std::size_t i) {
    try {
      Decode(read(i), rendering, rgb.subspan(i * bytes, bytes));
    } catch (const image::BadImage& bad) {
      errors[i] = fmt::format("{}: {}", bad.reason(), bad.what());
    } catch (const Error& error) {
      const bool is_missing = error.kind() == ErrorKind::kNotFound;
      if (!is_missing && error.kind() != ErrorKind::kPermission) throw;
      errors[i] = fmt::format("{}: {}", is_missing ? "missing" : "unreadable", error.what());
    }
  });
  return errors;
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
  loader::PasteOnBlack(picture.data(), pixels.channels, place, view_.size, rgb);
}

}  // namespace shardline::predict
