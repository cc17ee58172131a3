#include "shardline/image/jpeg/entropy/parse.h"

#include <algorithm>
#include <array>
#include <functional>
#include <memory>
#include <utility>

#include "shardline/image/bytes.h"
#include "shardline/image/jpeg/entropy/lanes.h"
#include "shardline/image/scratch.h"

namespace shardline::image::jpeg {
namespace {

struct ParsedMcu {
  std::uint32_t end = 0;  // In unstuffed bits.
  bool broken = false;
};

struct Segment {
  std::uint32_t bit = 0;  // Where the next MCU starts.
  std::vector<ParsedMcu> mcus;
  std::vector<std::int16_t> dc_changes;  // For each of their blocks.
};
using Segments = std::array<Segment, kLanes>;

// Says how many more MCUs a segment may take before it is asked again; none ends it. It may move
// the segment, to any bit that has kLaneReach readable bytes after it.
using Scheduler = std::function<int(int segment)>;

// Parses four segments of a scan at once, noting where each MCU ends and keeping only DC
// coefficients.
class SegmentParser {
 public:
  SegmentParser(const Scan& scan, const std::uint8_t* bytes, Segments& segments,
                Scheduler scheduler)
      : scan_(scan), bytes_(bytes), segments_(segments), scheduler_(std::move(scheduler)) {}

  // Returns false if libjpeg would refuse the scan's codes.
  bool Run(const Kernels& kernels) {
    if (!lanes_.UseCodesOf(scan_, {1, 1, 1})) return false;
    for (int lane = 0; lane < kLanes; ++lane) Begin(lane, scheduler_(lane));
    while (std::ranges::any_of(taking_, [](int mcus) { return mcus > 0; })) {
      kernels.walk_lanes(lanes_, bytes_);
      for (int lane = 0; lane < kLanes; ++lane) {
        if (lanes_.lane[lane].done()) Continue(lane);
      }
    }
    return true;
  }

 private:
  static ParsingLanes& LanesOfThisThread() {
    thread_local const auto lanes = std::make_unique<ParsingLanes>();
    return *lanes;
  }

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
  const Scheduler scheduler_;
  ParsingLanes& lanes_ = LanesOfThisThread();
  std::array<int, kLanes> taking_{};
};

// A scan with its stuffing and markers taken out.
struct UnstuffedScan {
  const std::uint8_t* bytes = nullptr;
  std::vector<std::uint32_t> dropped;        // For each byte taken out, the place of the next.
  std::vector<std::uint32_t> interval_ends;  // In bits. Without restarts there is one interval.
};

// Some MCUs of a segment. A list of these holds the scan's MCUs in order.
struct McuRange {
  const Segment* segment = nullptr;
  std::size_t first = 0;
  std::size_t end = 0;
};
using McuRanges = std::vector<McuRange>;

// None unless the restart markers, in their order, and then the end marker are all that it meets.
std::optional<UnstuffedScan> UnstuffScan(const Scan& scan, std::uint8_t* out) {
  UnstuffedScan unstuffed{out};
  std::string_view unread = scan.data;
  std::size_t written = 0;
  for (int left = DivideUp(scan.McuCount(), scan.IntervalMcus()); left-- > 0;) {
    const Unstuffed interval = Unstuff(unread, out + written, &unstuffed.dropped, written);
    written += interval.written;
    const unsigned marker = left > 0 ? JPEG_RST0 + unstuffed.interval_ends.size() % 8 : JPEG_EOI;
    if (IntegerAt(unread, interval.read, kMarkerBytes, ByteOrder::kBig) != 0xff00 + marker) {
      return std::nullopt;
    }
    unread.remove_prefix(interval.read + kMarkerBytes);
    unstuffed.interval_ends.push_back(written * 8);
    if (left > 0) unstuffed.dropped.insert(unstuffed.dropped.end(), kMarkerBytes, written);
  }
  return unstuffed;
}

// An interval's last MCU must end in its last byte. It is then given the spare bits.
void EndInterval(ParsedMcu& last, std::uint32_t interval_end) {
  if (last.end > interval_end || last.end + 8 <= interval_end) last.broken = true;
  last.end = interval_end;
}

// Restart markers show where MCUs start, so each segment takes a quarter of the intervals.
McuRanges ParseIntervals(const Scan& scan, const UnstuffedScan& unstuffed, Segments& segments,
                         const Kernels& kernels) {
  const int interval_mcus = scan.IntervalMcus();
  const auto first_mcu = [&](int segment) {
    const int interval = unstuffed.interval_ends.size() * segment / kLanes;
    return std::min(interval * interval_mcus, scan.McuCount());
  };
  const auto scheduler = [&](int number) {
    Segment& segment = segments[number];
    const int next = first_mcu(number) + segment.mcus.size();
    if (next > 0 && (next % interval_mcus == 0 || next == scan.McuCount())) {
      segment.bit = unstuffed.interval_ends[(next - 1) / interval_mcus];
      if (!segment.mcus.empty()) EndInterval(segment.mcus.back(), segment.bit);
    }
    if (segment.bit > unstuffed.interval_ends.back()) return 0;
    return std::min(interval_mcus - next % interval_mcus, first_mcu(number + 1) - next);
  };
  if (!SegmentParser(scan, unstuffed.bytes, segments, scheduler).Run(kernels)) return {};
  McuRanges ranges;
  for (const Segment& segment : segments) ranges.push_back({&segment, 0, segment.mcus.size()});
  return ranges;
}

// Without markers, three segments start on a guess. They read nonsense at first, but Huffman
// codes soon fall into step. Once a segment ends an MCU where a later one did, it would only
// repeat that one, and hands over. A guess that never comes right costs time and nothing else.
McuRanges ParseSpeculatively(const Scan& scan, const UnstuffedScan& unstuffed, Segments& segments,
                             const Kernels& kernels) {
  struct Handover {
    int segment = kLanes;
    std::size_t mcu = 0;
  };
  std::array<Handover, kLanes> handovers;
  const std::uint32_t end = unstuffed.interval_ends.back();
  for (int i = 0; i < kLanes; ++i) segments[i].bit = end / kLanes * i;

  const auto scheduler = [&](int number) {
    const Segment& segment = segments[number];
    for (int later = number + 1; later < kLanes; ++later) {
      const std::vector<ParsedMcu>& mcus = segments[later].mcus;
      if (mcus.empty() || segment.bit < mcus.front().end) continue;
      const auto same = std::ranges::lower_bound(mcus, segment.bit, {}, &ParsedMcu::end);
      if (same == mcus.end() || same->end != segment.bit) continue;
      handovers[number] = {later, static_cast<std::size_t>(same - mcus.begin() + 1)};
      return 0;
    }
    const bool has_too_many = std::ssize(segment.mcus) > 2 * scan.McuCount() + 1000;
    return segment.bit >= end || has_too_many ? 0 : scan.span_mcus;
  };
  if (!SegmentParser(scan, unstuffed.bytes, segments, scheduler).Run(kernels)) return {};

  McuRanges ranges;
  std::size_t missing = scan.McuCount();
  for (Handover at{0, 0}; at.segment < kLanes; at = handovers[at.segment]) {
    Segment& segment = segments[at.segment];
    const std::size_t count = std::min(segment.mcus.size() - at.mcu, missing);
    ranges.push_back({&segment, at.mcu, at.mcu + count});
    missing -= count;
    if (missing > 0) continue;
    EndInterval(segment.mcus[at.mcu + count - 1], end);
    break;
  }
  return ranges;
}

// None if an MCU is broken or missing.
std::optional<ParsedScan> Concatenate(const McuRanges& ranges, const Scan& scan,
                                      const UnstuffedScan& unstuffed) {
  ParsedScan parsed;
  parsed.mcu_ends.reserve(scan.McuCount());
  parsed.dc_changes.reserve(scan.McuCount() * scan.mcu.size());
  std::size_t dropped = 0;
  for (const auto& [segment, first, end] : ranges) {
    for (std::size_t i = first; i < end; ++i) {
      const ParsedMcu mcu = segment->mcus[i];
      if (mcu.broken) return std::nullopt;
      while (dropped < unstuffed.dropped.size() && unstuffed.dropped[dropped] <= mcu.end / 8)
        ++dropped;
      parsed.mcu_ends.push_back(mcu.end + dropped * 8);
    }
    const std::int16_t* const changes = segment->dc_changes.data();
    parsed.dc_changes.insert(parsed.dc_changes.end(), changes + first * scan.mcu.size(),
                             changes + end * scan.mcu.size());
  }
  if (std::ssize(parsed.mcu_ends) != scan.McuCount()) return std::nullopt;
  return parsed;
}

}  // namespace

std::optional<ParsedScan> ParseScan(const Scan& scan, const Kernels& kernels) {
  static thread_local std::vector<std::uint8_t> buffer;
  const Scratch scratch(buffer, scan.data.size() + kLaneReach);
  const std::optional<UnstuffedScan> unstuffed = UnstuffScan(scan, scratch.data());
  if (!unstuffed) return std::nullopt;
  Segments segments;
  for (Segment& segment : segments) {
    segment.mcus.reserve(scan.McuCount() / 2);
    segment.dc_changes.reserve(scan.McuCount() / 2 * scan.mcu.size());
  }
  const auto parse = unstuffed->interval_ends.size() > 1 ? ParseIntervals : ParseSpeculatively;
  return Concatenate(parse(scan, *unstuffed, segments, kernels), scan, *unstuffed);
}

std::uint64_t ParseScanBytes(const JpegReader& header) {
  constexpr std::uint64_t kBytesPerBlock = 32;
  return header.Unread().size() + kBytesPerBlock * Area(header.size()) / kBlockArea;
}

}  // namespace shardline::image::jpeg
