#include "shardline/image/codecs/plain_png.h"

#include <gtest/gtest.h>
#include <png.h>

#include <array>

#include "shardline/image/encode.h"
#include "shardline/image/resize/resize.h"
#include "shardline/image/test_pictures.h"

namespace shardline::image {
namespace {

// With a comment, in chunks of 100 bytes, and with each row's filter chosen from `filters`.
std::string WrittenByLibpng(const Pixels& samples, int depth, int filters) {
  constexpr std::array kColourTypes = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GA, PNG_COLOR_TYPE_RGB,
                                       PNG_COLOR_TYPE_RGBA};
  std::string file;
  png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, nullptr, nullptr, nullptr);
  png_infop info = png_create_info_struct(png);
  const auto append = [](png_structp from, png_bytep bytes, std::size_t length) {
    static_cast<std::string*>(png_get_io_ptr(from))->append(bytes, bytes + length);
  };
  png_set_write_fn(png, &file, append, [](png_structp) {});
  png_set_IHDR(png, info, samples.size.width, samples.size.height, depth,
               kColourTypes.at((samples.channels * 8 / depth) - 1), 0, 0, 0);
  png_set_filter(png, 0, filters);
  png_set_compression_buffer_size(png, 100);
  png_write_info(png, info);
  png_write_chunk(png, reinterpret_cast<png_const_bytep>("tEXt"),
                  reinterpret_cast<png_const_bytep>("A\0secret"), 8);
  for (int y = 0; y < samples.size.height; ++y) png_write_row(png, RowsOf(samples)[y]);
  png_write_end(png, nullptr);
  png_destroy_write_struct(&png, &info);
  return file;
}

std::vector<std::uint8_t> ReadByLibpng(std::string_view file) {
  png_image image = {};
  image.version = PNG_IMAGE_VERSION;
  EXPECT_TRUE(png_image_begin_read_from_memory(&image, file.data(), file.size()));
  std::vector<std::uint8_t> samples(std::size_t{image.width} * image.height *
                                    PNG_IMAGE_PIXEL_CHANNELS(image.format));
  EXPECT_TRUE(png_image_finish_read(&image, nullptr, samples.data(), 0, nullptr));
  return samples;
}

std::vector<std::uint8_t> PlainSamples(std::string_view file, std::optional<Size> corner = {}) {
  const std::optional<PlainPng> png = PlainPng::Of(file);
  if (!png) return {};
  Pixels samples = BlankPixels(corner.value_or(png->size()), png->pixel_bytes());
  std::uint8_t* out = samples.data.data();
  return (corner ? png->ReadCorner(*corner, out) : png->ReadAndCheck(out)) ? samples.data
                                                                           : Pixels().data;
}

TEST(PlainPng, ReadsEveryFilterAndKindOfPixel) {
  for (const int filters : {PNG_FILTER_NONE, PNG_FILTER_SUB, PNG_FILTER_UP, PNG_FILTER_AVG,
                            PNG_FILTER_PAETH, PNG_ALL_FILTERS}) {
    for (const auto& [bytes, depth] :
         {std::pair(1, 8), {2, 8}, {3, 8}, {4, 8}, {2, 16}, {6, 16}, {8, 16}}) {
      for (const Size size : {Size{1, 1}, {2, 35}, {16, 16}, {67, 33}}) {
        const Pixels samples = NoisePicture(size, bytes);
        const std::string file = WrittenByLibpng(samples, depth, filters);
        ASSERT_EQ(PlainSamples(file), samples.data) << filters << ' ' << bytes << ' ' << size.width;
        ASSERT_EQ(PlainSamples(file, size), samples.data);
      }
    }
  }
}

TEST(PlainPng, StopsAtTheCorner) {
  const Pixels whole = NoisePicture({40, 40}, 3);
  std::vector<std::uint8_t> corner;
  for (int y = 0; y < 17; ++y) corner.insert(corner.end(), RowsOf(whole)[y], RowsOf(whole)[y] + 15);
  EXPECT_EQ(PlainSamples(WrittenByLibpng(whole, 8, PNG_ALL_FILTERS), Size{5, 17}), corner);
}

TEST(PlainPng, LibpngReadsWhatWeWrite) {
  for (const int channels : {1, 3}) {
    for (const Pixels& pixels : {NoisePicture({1, 1}, channels), NoisePicture({131, 77}, channels),
                                 WavePicture({50, 9}, channels)}) {
      EXPECT_EQ(ReadByLibpng(EncodePng(pixels)), pixels.data);
      EXPECT_EQ(PlainSamples(EncodePng(pixels)), pixels.data);
    }
  }
}

TEST(PlainPng, BareHasThePixelsAlone) {
  const Pixels pixels = NoisePicture({20, 20}, 3);
  const std::string file = WrittenByLibpng(pixels, 8, PNG_ALL_FILTERS) + "secret";
  const std::optional<PlainPng> png = PlainPng::Of(file);
  const std::string bare = png ? png->Bare() : "";
  EXPECT_EQ(ReadByLibpng(bare), pixels.data);
  EXPECT_THAT(bare, testing::Not(testing::HasSubstr("secret")));
}

TEST(PlainPng, NoDamageGivesOtherPixels) {
  const Pixels pixels = NoisePicture({9, 9}, 3);
  const std::string file = WrittenByLibpng(pixels, 8, PNG_ALL_FILTERS);
  for (std::size_t at = 0; at < file.size(); ++at) {
    std::string damaged = file;
    damaged[at] ^= 0x10;
    EXPECT_THAT(PlainSamples(damaged), testing::AnyOf(testing::IsEmpty(), pixels.data)) << at;
    EXPECT_THAT(PlainSamples(file.substr(0, at)), testing::IsEmpty()) << at;
  }
}

}  // namespace
}  // namespace shardline::image
