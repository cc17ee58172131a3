#pragma once

// What the indexed decoder needs from a JPEG's header. docs/architecture.md describes the decoder.

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "shardline/image/codecs/jpeg/jpeg_reader.h"

namespace shardline::image::jpeg {

inline constexpr int kBlockSide = 8;
inline constexpr int kBlockArea = 64;
inline constexpr int kMaxComponents = 3;
inline constexpr int kMaxSpanBlocks = 8 * D_MAX_BLOCKS_IN_MCU;

inline int DivideUp(int total, int part) { return (total + part - 1) / part; }

// Each component's DC coefficient is coded as the change from its last one.
using Predictors = std::array<std::int16_t, kMaxComponents>;

struct Component {
  Size blocks;  // In one MCU.
  const JQUANT_TBL* quantisation = nullptr;
  const JHUFF_TBL* dc_codes = nullptr;
  const JHUFF_TBL* ac_codes = nullptr;
};

struct McuBlock {
  int component = 0;
  int x = 0;  // In blocks, among its component's.
  int y = 0;
};

// A picture coded in one sequential Huffman scan. It is a grid of MCUs, each a few blocks of
// every component. A span is a run of about 64 pixels of a row of MCUs.
struct Scan {
  Size size;
  bool is_ycbcr = false;  // Otherwise grey or RGB.
  std::vector<Component> components;
  std::vector<McuBlock> mcu;  // In the order they are coded.
  Size mcu_pixels;
  Size mcus;
  int span_mcus = 0;
  int restart_interval = 0;  // In MCUs; 0 for none.
  std::string_view data;     // From the first coded byte to the end of the file.

  // The part of the picture that one of a component's blocks covers.
  Size BlockPixels(const Component& component) const {
    return {mcu_pixels.width / component.blocks.width, mcu_pixels.height / component.blocks.height};
  }
  int McuCount() const { return mcus.width * mcus.height; }
  int IntervalMcus() const { return restart_interval > 0 ? restart_interval : McuCount(); }
  int SpansPerRow() const { return DivideUp(mcus.width, span_mcus); }
  int SpanCount() const { return SpansPerRow() * mcus.height; }
};

// None for the JPEGs that are left to libjpeg: progressive, arithmetic, CMYK or flawed ones.
// The result points into `header`, which has not started to decode.
std::optional<Scan> DescribeScan(const JpegReader& header);

}  // namespace shardline::image::jpeg
