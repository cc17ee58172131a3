#include "shardline/image/jpeg/walk.h"

#include <algorithm>
#include <optional>

#include "shardline/image/bytes.h"
#include "shardline/image/jpeg/stretches.h"
#include "shardline/image/jpeg/unstuff.h"
#include "shardline/image/scratch.h"

namespace shardline::image::jpeg {
namespace {

// A scan with its stuffing and markers taken out.
struct BareScan {
  const std::uint8_t* bytes = nullptr;
  std::vector<std::uint32_t> dropped;        // For each byte taken out, the place of the next.
  std::vector<std::uint32_t> interval_ends;  // In bits. Without restarts there is one interval.
};

// Some MCUs of a stretch. A route's legs hold the scan's MCUs in order.
struct Leg {
  const Stretch* stretch = nullptr;
  std::size_t first = 0;
  std::size_t end = 0;
};
using Route = std::vector<Leg>;

// None unless the restart markers, in their order, and then the end marker are all that it meets.
std::optional<BareScan> Bare(const Scan& scan, std::uint8_t* out) {
  BareScan bare{out};
  std::string_view unread = scan.data;
  std::size_t written = 0;
  for (int left = DivideUp(scan.McuCount(), scan.IntervalMcus()); left-- > 0;) {
    const Unstuffed interval = Unstuff(unread, out + written, &bare.dropped, written);
    written += interval.written;
    const unsigned marker = left > 0 ? JPEG_RST0 + bare.interval_ends.size() % 8 : JPEG_EOI;
    if (IntegerAt(unread, interval.read, kMarkerBytes, ByteOrder::kBig) != 0xff00 + marker) {
      return std::nullopt;
    }
    unread.remove_prefix(interval.read + kMarkerBytes);
    bare.interval_ends.push_back(written * 8);
    if (left > 0) bare.dropped.insert(bare.dropped.end(), kMarkerBytes, written);
  }
  return bare;
}

// An interval's last MCU must end in its last byte. It is then given the spare bits.
void EndInterval(WalkedMcu& last, std::uint32_t interval_end) {
  if (last.end > interval_end || last.end + 8 <= interval_end) last.broken = true;
  last.end = interval_end;
}

// Restart markers show where MCUs start, so each stretch takes a quarter of the intervals.
Route WalkIntervals(const Scan& scan, const BareScan& bare, Stretches& stretches,
                    const Kernels& kernels) {
  const int interval_mcus = scan.IntervalMcus();
  const auto first_mcu = [&](int stretch) {
    const int interval = bare.interval_ends.size() * stretch / kLanes;
    return std::min(interval * interval_mcus, scan.McuCount());
  };
  const auto guide = [&](int number) {
    Stretch& stretch = stretches[number];
    const int next = first_mcu(number) + stretch.mcus.size();
    if (next > 0 && (next % interval_mcus == 0 || next == scan.McuCount())) {
      stretch.bit = bare.interval_ends[(next - 1) / interval_mcus];
      if (!stretch.mcus.empty()) EndInterval(stretch.mcus.back(), stretch.bit);
    }
    if (stretch.bit > bare.interval_ends.back()) return 0;
    return std::min(interval_mcus - next % interval_mcus, first_mcu(number + 1) - next);
  };
  if (!WalkStretches(scan, bare.bytes, stretches, guide, kernels)) return {};
  Route route;
  for (const Stretch& stretch : stretches) route.push_back({&stretch, 0, stretch.mcus.size()});
  return route;
}

// Without markers, three stretches start on a guess. They read nonsense at first, but Huffman
// codes soon fall into step. Once a stretch ends an MCU where a later one did, it would only
// repeat that one, and hands over. A guess that never comes right costs time and nothing else.
Route WalkByGuessing(const Scan& scan, const BareScan& bare, Stretches& stretches,
                     const Kernels& kernels) {
  struct Handover {
    int stretch = kLanes;
    std::size_t mcu = 0;
  };
  std::array<Handover, kLanes> handovers;
  const std::uint32_t end = bare.interval_ends.back();
  for (int i = 0; i < kLanes; ++i) stretches[i].bit = end / kLanes * i;

  const auto guide = [&](int number) {
    const Stretch& stretch = stretches[number];
    for (int later = number + 1; later < kLanes; ++later) {
      const std::vector<WalkedMcu>& mcus = stretches[later].mcus;
      if (mcus.empty() || stretch.bit < mcus.front().end) continue;
      const auto same = std::ranges::lower_bound(mcus, stretch.bit, {}, &WalkedMcu::end);
      if (same == mcus.end() || same->end != stretch.bit) continue;
      handovers[number] = {later, static_cast<std::size_t>(same - mcus.begin() + 1)};
      return 0;
    }
    const bool has_too_many = std::ssize(stretch.mcus) > 2 * scan.McuCount() + 1000;
    return stretch.bit >= end || has_too_many ? 0 : scan.span_mcus;
  };
  if (!WalkStretches(scan, bare.bytes, stretches, guide, kernels)) return {};

  Route route;
  std::size_t missing = scan.McuCount();
  for (Handover at{0, 0}; at.stretch < kLanes; at = handovers[at.stretch]) {
    Stretch& stretch = stretches[at.stretch];
    const std::size_t count = std::min(stretch.mcus.size() - at.mcu, missing);
    route.push_back({&stretch, at.mcu, at.mcu + count});
    missing -= count;
    if (missing > 0) continue;
    EndInterval(stretch.mcus[at.mcu + count - 1], end);
    break;
  }
  return route;
}

// None if an MCU is broken or missing.
std::optional<Walked> Follow(const Route& route, const Scan& scan, const BareScan& bare) {
  Walked walked;
  walked.mcu_ends.reserve(scan.McuCount());
  walked.dc_changes.reserve(scan.McuCount() * scan.mcu.size());
  std::size_t dropped = 0;
  for (const auto& [stretch, first, end] : route) {
    for (std::size_t i = first; i < end; ++i) {
      const WalkedMcu mcu = stretch->mcus[i];
      if (mcu.broken) return std::nullopt;
      while (dropped < bare.dropped.size() && bare.dropped[dropped] <= mcu.end / 8) ++dropped;
      walked.mcu_ends.push_back(mcu.end + dropped * 8);
    }
    const std::int16_t* const changes = stretch->dc_changes.data();
    walked.dc_changes.insert(walked.dc_changes.end(), changes + first * scan.mcu.size(),
                             changes + end * scan.mcu.size());
  }
  if (std::ssize(walked.mcu_ends) != scan.McuCount()) return std::nullopt;
  return walked;
}

}  // namespace

std::optional<Walked> Walk(const Scan& scan, const Kernels& kernels) {
  static thread_local std::vector<std::uint8_t> buffer;
  const Scratch scratch(buffer, scan.data.size() + kLaneReach);
  const std::optional<BareScan> bare = Bare(scan, scratch.data());
  if (!bare) return std::nullopt;
  Stretches stretches;
  for (Stretch& stretch : stretches) {
    stretch.mcus.reserve(scan.McuCount() / 2);
    stretch.dc_changes.reserve(scan.McuCount() / 2 * scan.mcu.size());
  }
  const auto walk = bare->interval_ends.size() > 1 ? WalkIntervals : WalkByGuessing;
  return Follow(walk(scan, *bare, stretches, kernels), scan, *bare);
}

std::uint64_t WalkBytes(const JpegReader& header) {
  constexpr std::uint64_t kBytesPerBlock = 32;
  return header.Unread().size() + kBytesPerBlock * Area(header.size()) / kBlockArea;
}

}  // namespace shardline::image::jpeg
