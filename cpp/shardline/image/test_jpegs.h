#pragma once

// JPEGs of every kind, from libjpeg's own compressor, and the real photos that may lie beside us.

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>
#include <vector>

#include "shardline/image/codecs/jpeg/jpeg_reader.h"
#include "shardline/image/resize/resize.h"

namespace shardline::image {

struct JpegRecipe {
  J_COLOR_SPACE colours = JCS_YCbCr;  // Of an RGB picture.
  std::array<Size, 3> sampling = {{{1, 1}, {1, 1}, {1, 1}}};
  int quality = 95;
  int restart_interval = 0;
  bool optimised = false;
  bool progressive = false;
  bool arithmetic = false;

  std::string Describe() const {
    std::string text = fmt::format("colours {}, quality {}, restarts {}, optimised {}, sampling",
                                   int{colours}, quality, restart_interval, optimised);
    for (const Size size : sampling) text += fmt::format(" {}x{}", size.width, size.height);
    return text + (progressive ? ", progressive" : "") + (arithmetic ? ", arithmetic" : "");
  }
};

inline std::string MakeJpeg(Pixels rgb, const JpegRecipe& recipe) {
  JpegErrors errors;
  jpeg_compress_struct info{.err = &errors};
  jpeg_create_compress(&info);
  unsigned char* bytes = nullptr;
  unsigned long length = 0;
  jpeg_mem_dest(&info, &bytes, &length);
  info.image_width = rgb.size.width;
  info.image_height = rgb.size.height;
  info.input_components = 3;
  info.in_color_space = JCS_RGB;
  jpeg_set_defaults(&info);
  jpeg_set_colorspace(&info, recipe.colours);
  jpeg_set_quality(&info, recipe.quality, FALSE);
  for (int c = 0; c < info.num_components; ++c) {
    info.comp_info[c].h_samp_factor = recipe.sampling[c].width;
    info.comp_info[c].v_samp_factor = recipe.sampling[c].height;
  }
  info.restart_interval = recipe.restart_interval;
  info.optimize_coding = recipe.optimised;
  info.arith_code = recipe.arithmetic;
  if (recipe.progressive) jpeg_simple_progression(&info);
  jpeg_start_compress(&info, TRUE);
  for (int y = 0; y < rgb.size.height; ++y) {
    JSAMPROW row = &rgb.data[y * RowsOf(rgb).stride];
    jpeg_write_scanlines(&info, &row, 1);
  }
  jpeg_finish_compress(&info);
  jpeg_destroy_compress(&info);
  std::string file(reinterpret_cast<char*>(bytes), length);
  std::free(bytes);
  return file;
}

struct RealJpeg {
  std::string path;
  std::string bytes;
};

// Empty if the folder is absent.
inline std::vector<RealJpeg> RealJpegs(const std::string& folder) {
  std::vector<RealJpeg> found;
  std::error_code absent;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder, absent)) {
    if (!entry.is_regular_file()) continue;
    std::string bytes(entry.file_size(), '\0');
    std::ifstream(entry.path(), std::ios::binary).read(bytes.data(), std::ssize(bytes));
    if (bytes.starts_with("\xff\xd8")) found.push_back({entry.path(), std::move(bytes)});
  }
  std::ranges::sort(found, {}, &RealJpeg::path);
  return found;
}

}  // namespace shardline::image
