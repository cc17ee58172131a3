#include "shardline/image/crop.h"

#include <cstdlib>
#include <random>

#include "shardline/image/codecs/jpeg_reader.h"
#include "shardline/image/decode.h"
#include "shardline/image/encode.h"
#include "shardline/image/resize.h"
#include "shardline/image/test_pictures.h"
#include "shardline/testing/helpers.h"

namespace shardline::image {
namespace {

std::vector<std::uint8_t> Cropped(const CropRequest& request) {
  std::vector<std::uint8_t> rgb(Area(request.target) * 3);
  DecodeCrop(request, rgb);
  return rgb;
}

enum class Coding : std::uint8_t { kBaseline, kRestarts, kProgressive, kArithmetic };

std::string SampledJpeg(Pixels pixels, Size luma_sampling, Coding coding) {
  JpegErrors errors;
  jpeg_compress_struct info{.err = &errors};
  jpeg_create_compress(&info);
  unsigned char* bytes = nullptr;
  unsigned long length = 0;
  jpeg_mem_dest(&info, &bytes, &length);
  info.image_width = pixels.size.width;
  info.image_height = pixels.size.height;
  info.input_components = 3;
  info.in_color_space = JCS_RGB;
  jpeg_set_defaults(&info);
  jpeg_set_quality(&info, 95, TRUE);
  info.comp_info[0].h_samp_factor = luma_sampling.width;
  info.comp_info[0].v_samp_factor = luma_sampling.height;
  info.restart_interval = coding == Coding::kRestarts ? 3 : 0;
  info.arith_code = coding == Coding::kArithmetic;
  if (coding == Coding::kProgressive) jpeg_simple_progression(&info);
  jpeg_start_compress(&info, TRUE);
  for (int y = 0; y < pixels.size.height; ++y) {
    JSAMPROW row = &pixels.data[y * RowsOf(pixels).stride];
    jpeg_write_scanlines(&info, &row, 1);
  }
  jpeg_finish_compress(&info);
  jpeg_destroy_compress(&info);
  std::string file(reinterpret_cast<char*>(bytes), length);
  std::free(bytes);
  return file;
}

// Small targets make the DCT scale, and odd offsets give its crops fractional edges.
void ExpectCropsMatchAFullDecode(const std::string& file) {
  const Pixels whole = Decode(file);
  const auto [width, height] = whole.size;
  std::minstd_rand random(file.size());
  for (int round = 0; round < 40; ++round) {
    Rect crop{0, 0, 1 + static_cast<int>(random() % width),
              1 + static_cast<int>(random() % height)};
    crop.x = round % 5 == 0 ? width - crop.width : random() % (width - crop.width + 1);
    crop.y = round % 7 == 0 ? height - crop.height : random() % (height - crop.height + 1);
    const int side = 4 << round % 4;
    const CropRequest request{file, whole.size, crop, round % 3 == 0, {side, side + 1}};
    std::vector<std::uint8_t> expected(Area(request.target) * 3);
    Resize({RowsOf(whole), 3, Reduced(crop), request.target, request.flip}, expected.data());
    ASSERT_GT(Psnr(Cropped(request), expected), 32)
        << crop.width << "x" << crop.height << "+" << crop.x << "+" << crop.y << " to " << side;
  }
}

TEST(DecodeCrop, MatchesAFullDecodeForEverySamplingAndCoding) {
  const Pixels picture = WavePicture({203, 157}, 3);
  for (const Size sampling : {Size{1, 1}, {2, 1}, {1, 2}, {2, 2}, {4, 1}, {1, 4}, {3, 2}, {4, 2}}) {
    for (const Coding coding :
         {Coding::kBaseline, Coding::kRestarts, Coding::kProgressive, Coding::kArithmetic}) {
      SCOPED_TRACE(fmt::format("{}x{}, coding {}", sampling.width, sampling.height,
                               static_cast<int>(coding)));
      ExpectCropsMatchAFullDecode(SampledJpeg(picture, sampling, coding));
    }
  }
  ExpectCropsMatchAFullDecode(EncodePng(picture));
}

TEST(DecodeCrop, GreyBecomesThreeChannels) {
  const Pixels grey = WavePicture({20, 10}, 1);
  std::vector<std::uint8_t> expected;
  for (const std::uint8_t value : grey.data) expected.insert(expected.end(), 3, value);
  for (const std::string& file : {EncodePng(grey), EncodeJpeg(grey, 100)}) {
    EXPECT_GT(Psnr(Cropped({file, grey.size, {0, 0, 20, 10}, false, grey.size}), expected), 50);
  }
}

TEST(DecodeCrop, RefusesWhatDisagreesWithTheRecord) {
  const Pixels picture = NoisePicture({40, 40}, 3);
  for (const std::string& file : {EncodePng(picture), EncodeJpeg(picture, 90)}) {
    const auto crop = [](const CropRequest& request) { return [=] { Cropped(request); }; };
    const std::string half = file.substr(0, file.size() / 2);
    EXPECT_THAT(crop({file, {80, 40}, {40, 0, 40, 40}, false, {8, 8}}), Refuses(reason::kCorrupt));
    EXPECT_THAT(crop({half, {40, 40}, {0, 0, 40, 40}, false, {8, 8}}), Refuses(reason::kTruncated));
    EXPECT_THAT(crop({file, {40, 40}, {1, 0, 40, 40}, false, {8, 8}}),
                Fails(ErrorKind::kUsage, "not within"));
  }
}

}  // namespace
}  // namespace shardline::image
