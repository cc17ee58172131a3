#include "shardline/image/jpeg/entropy/segments.h"

#include <algorithm>
#include <memory>

namespace shardline::image::jpeg {
namespace {

class SegmentParser {
 public:
  SegmentParser(const Scan& scan, const std::uint8_t* bytes, Segments& segments,
                const Scheduler& scheduler, ParsingLanes& lanes)
      : scan_(scan), bytes_(bytes), segments_(segments), scheduler_(scheduler), lanes_(lanes) {}

  void Run(const Kernels& kernels) {
    for (int lane = 0; lane < kLanes; ++lane) Begin(lane, scheduler_(lane));
    while (std::ranges::any_of(taking_, [](int mcus) { return mcus > 0; })) {
      kernels.walk_lanes(lanes_, bytes_);
      for (int lane = 0; lane < kLanes; ++lane) {
        if (lanes_.lane[lane].done()) Continue(lane);
      }
    }
  }

 private:
  void Continue(int lane) {
    if (taking_[lane] == 0) {
      Begin(lane, 0);
    } else if (lanes_.lane[lane].broken && taking_[lane] > 1) {
      Begin(lane, 1);  // To learn which MCU it is.
    } else {
      NoteMcus(lane);
      Begin(lane, scheduler_(lane));
    }
  }

  // The loop always runs four lanes, so one with nothing to take reads the scan's start again.
  void Begin(int lane, int mcus) {
    taking_[lane] = std::min(mcus, scan_.span_mcus);
    if (mcus > 0) {
      lanes_.lane[lane].Begin(segments_[lane].bit, 0, taking_[lane] * scan_.mcu.size());
    } else {
      lanes_.lane[lane].Begin(0, 0, scan_.span_mcus * scan_.mcu.size());
    }
  }

  // Reading each block's first symbol again is cheaper than having the loop keep it.
  void NoteMcus(int lane) {
    Segment& segment = segments_[lane];
    const auto& block_ends = lanes_.block_ends[lane];
    const std::size_t blocks = taking_[lane] * scan_.mcu.size();
    std::array<std::int16_t, kMaxSpanBlocks> changes;
    std::uint32_t bit = segment.bit;
    for (std::size_t block = 0; block < blocks; bit = block_ends[block++]) {
      const HuffmanTable& table = *lanes_.table_at[block * kBlockArea];
      const std::uint64_t window = WindowAt(bytes_, bit);
      const Symbol& symbol = table.Lookup(window);
      changes[block] = symbol.bits != 0 ? symbol.Value(window) : table.Search(window).Value(window);
    }
    segment.bit = bit;
    segment.dc_changes.insert(segment.dc_changes.end(), changes.data(), changes.data() + blocks);
    for (std::size_t end = scan_.mcu.size(); end <= blocks; end += scan_.mcu.size()) {
      segment.mcus.push_back({block_ends[end - 1], lanes_.lane[lane].broken});
    }
  }

  const Scan& scan_;
  const std::uint8_t* bytes_;
  Segments& segments_;
  const Scheduler& scheduler_;
  ParsingLanes& lanes_;
  std::array<int, kLanes> taking_{};
};

}  // namespace

bool ParseSegments(const Scan& scan, const std::uint8_t* bytes, Segments& segments,
                   const Scheduler& scheduler, const Kernels& kernels) {
  thread_local const auto lanes = std::make_unique<ParsingLanes>();
  if (!lanes->UseCodesOf(scan, {1, 1, 1})) return false;
  SegmentParser(scan, bytes, segments, scheduler, *lanes).Run(kernels);
  return true;
}

}  // namespace shardline::image::jpeg
