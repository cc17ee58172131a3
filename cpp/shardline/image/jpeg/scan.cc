#include "shardline/image/jpeg/scan.h"

#include <algorithm>

namespace shardline::image::jpeg {
namespace {

constexpr std::size_t kMaxScanBytes = 256 << 20;  // Positions of bits must fit 32 bits.

// Motion JPEG leaves these tables out. libjpeg's compressor has them as its defaults.
const jpeg_compress_struct& StandardTables() {
  struct Holder {
    Holder() {
      info.err = &errors;
      jpeg_create_compress(&info);
      info.in_color_space = JCS_RGB;
      info.input_components = 3;
      jpeg_set_defaults(&info);
    }
    JpegErrors errors;
    jpeg_compress_struct info{};
  };
  static const Holder* const holder = new Holder;  // Threads may decode while the process exits.
  return holder->info;
}

const JHUFF_TBL* CodesNumbered(int number, JHUFF_TBL* const* own, JHUFF_TBL* const* standard) {
  if (number >= NUM_HUFF_TBLS) return nullptr;
  return own[number] != nullptr ? own[number] : standard[number];
}

std::optional<Component> DescribeComponent(const jpeg_decompress_struct& info, int number) {
  const jpeg_component_info& part = info.comp_info[number];
  if (info.cur_comp_info[number] != &part || part.quant_tbl_no >= NUM_QUANT_TBLS ||
      info.max_h_samp_factor % part.h_samp_factor != 0 ||
      info.max_v_samp_factor % part.v_samp_factor != 0) {
    return std::nullopt;
  }
  const Component component{
      // A component that is alone is coded a block at a time, whatever its sampling.
      info.num_components == 1 ? Size{1, 1} : Size{part.h_samp_factor, part.v_samp_factor},
      info.quant_tbl_ptrs[part.quant_tbl_no],
      CodesNumbered(part.dc_tbl_no, info.dc_huff_tbl_ptrs, StandardTables().dc_huff_tbl_ptrs),
      CodesNumbered(part.ac_tbl_no, info.ac_huff_tbl_ptrs, StandardTables().ac_huff_tbl_ptrs)};
  const bool has_tables = component.quantisation != nullptr && component.dc_codes != nullptr &&
                          component.ac_codes != nullptr;
  return has_tables ? std::optional(component) : std::nullopt;
}

bool IsOneSequentialScan(const jpeg_decompress_struct& info) {
  return info.progressive_mode == 0 && info.arith_code == 0 && info.data_precision == 8 &&
         (info.num_components == 1 || info.num_components == kMaxComponents) &&
         info.comps_in_scan == info.num_components && info.Ss == 0 && info.Se == kBlockArea - 1 &&
         info.Ah == 0 && info.Al == 0;
}

}  // namespace

std::optional<Scan> DescribeScan(const JpegReader& header) {
  const jpeg_decompress_struct& info = *header.info();
  if (header.blemished() || !IsOneSequentialScan(info) || header.Unread().size() > kMaxScanBytes) {
    return std::nullopt;
  }
  Scan scan{.size = header.size(),
            .is_ycbcr = info.jpeg_color_space == JCS_YCbCr,
            .restart_interval = static_cast<int>(info.restart_interval),
            .data = header.Unread()};
  for (int c = 0; c < info.num_components; ++c) {
    const std::optional<Component> component = DescribeComponent(info, c);
    if (!component) return std::nullopt;
    scan.components.push_back(*component);
    const auto [across, down] = component->blocks;
    for (int i = 0; i < across * down; ++i) scan.mcu.push_back({c, i % across, i / across});
    scan.mcu_pixels.width = std::max(scan.mcu_pixels.width, across * kBlockSide);
    scan.mcu_pixels.height = std::max(scan.mcu_pixels.height, down * kBlockSide);
  }
  if (scan.mcu.size() > D_MAX_BLOCKS_IN_MCU) return std::nullopt;
  scan.mcus = {DivideUp(scan.size.width, scan.mcu_pixels.width),
               DivideUp(scan.size.height, scan.mcu_pixels.height)};
  scan.span_mcus = 64 / scan.mcu_pixels.width;
  return scan;
}

}  // namespace shardline::image::jpeg
