#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "shardline/image/jpeg/scan.h"

namespace shardline::image::jpeg {

struct ParsedScan {
  std::vector<std::uint32_t> mcu_ends;   // Where the next starts, in bits of the scan's data.
  std::vector<std::int16_t> dc_changes;  // For each block, in the order they are coded.
};

// Reads every symbol up to the end marker. None if there is any flaw.
std::optional<ParsedScan> ParseScan(const Scan& scan,
                                    const Kernels& kernels = VectorKernels().front());

// What a parser holds at once.
std::uint64_t ParseScanBytes(const JpegReader& header);

// Adds up a parsed scan's DC coefficients, an MCU at a time.
class DcSums {
 public:
  DcSums(const Scan& scan, const ParsedScan& parsed)
      : scan_(scan), change_(parsed.dc_changes.data()), until_restart_(scan.IntervalMcus()) {}

  // Before the next MCU.
  const Predictors& predictors() const { return predictors_; }

  // Calls `visit` with each of its blocks and that block's DC coefficient.
  template <typename Visit>
  void TakeMcu(Visit visit) {
    for (const McuBlock& block : scan_.mcu)
      visit(block, predictors_[block.component] += *change_++);
    if (--until_restart_ > 0) return;
    until_restart_ = scan_.IntervalMcus();
    predictors_ = {};
  }

 private:
  const Scan& scan_;
  const std::int16_t* change_;
  int until_restart_;
  Predictors predictors_{};
};

}  // namespace shardline::image::jpeg
