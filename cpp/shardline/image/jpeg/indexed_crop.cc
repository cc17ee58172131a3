#include "shardline/image/jpeg/indexed_crop.h"

#include <algorithm>
#include <memory>

#include "shardline/image/jpeg/entropy/lanes.h"

namespace shardline::image::jpeg {
namespace {

// A span in one lane. Restart markers cut it into intervals, which the lane takes one at a time.
struct SpanTask {
  int x = 0;  // Its first MCU.
  int y = 0;
  int mcus = 0;  // None when the lane is idle.
  int interval_begin = 0;
  int interval_end = 0;
  Predictors predictors{};
  std::string_view unread;
  std::uint32_t bit_limit = 0;  // A lane that passes this has run out of data.
};

struct SpanMemory {
  DecodingLanes lanes;
  std::array<std::uint8_t, kLanes * kLaneReach> bytes;
};
// The longest span that an entry can state fits in a lane, with the two bytes that BeginSpan adds.
static_assert((1 << kSpanLengthBits) / 8 + 2 <= kLaneReach);

class SpanDecoder {
 public:
  SpanDecoder(const Scan& scan, const Index& index, const Planes& planes, const Kernels& kernels,
              SpanMemory& memory)
      : scan_(scan),
        index_(index),
        planes_(planes),
        kernels_(kernels),
        lanes_(memory.lanes),
        bytes_(memory.bytes.data()),
        next_x_(planes.mcus().x),
        next_y_(planes.mcus().y),
        next_span_(FirstSpanOfRow(next_y_)) {}

  bool Run() {
    if (!lanes_.UseCodesOf(scan_, planes_.Wanted())) return false;
    planes_.Arrange(lanes_);
    for (int lane = 0; lane < kLanes; ++lane) BeginSpan(lane);
    while (std::ranges::any_of(tasks_, [](const SpanTask& task) { return task.mcus > 0; })) {
      kernels_.decode_lanes(lanes_, bytes_);
      for (int lane = 0; lane < kLanes; ++lane) {
        if (lanes_.lane[lane].done() && !Continue(lane)) return false;
      }
    }
    return true;
  }

 private:
  static std::uint32_t FirstBitOf(int lane) { return lane * kLaneReach * 8; }

  int FirstSpanOfRow(int y) const {
    return y * scan_.SpansPerRow() + planes_.mcus().x / scan_.span_mcus;
  }

  bool Continue(int lane) {
    SpanTask& task = tasks_[lane];
    if (task.mcus > 0) {
      if (lanes_.lane[lane].broken || lanes_.lane[lane].bit > task.bit_limit) return false;
      AddUpDc(task, lanes_.coefficients[lane].data());
      if (task.interval_end < task.mcus) {
        task.predictors = {};
        BeginInterval(lane, 0);
        return true;
      }
      planes_.Paint(task.x, task.y, lanes_.coefficients[lane].data(), kernels_);
    }
    BeginSpan(lane);
    return true;
  }

  void BeginSpan(int lane) {
    const Rect& wanted = planes_.mcus();
    if (next_y_ == wanted.y + wanted.height) {
      // The loop always runs four lanes, so this one reads old bytes again.
      tasks_[lane].mcus = 0;
      lanes_.lane[lane].Begin(FirstBitOf(lane), 0, scan_.span_mcus * scan_.mcu.size());
      return;
    }
    const int span = next_span_++;
    const std::uint32_t start = index_.Start(span);
    // Its last byte may be part-used, and a stuffed zero may follow that.
    const std::size_t bytes = index_.Start(span + 1) / 8 + 2 - start / 8;
    tasks_[lane] = {.x = next_x_,
                    .y = next_y_,
                    .mcus = std::min(scan_.span_mcus, wanted.x + wanted.width - next_x_),
                    .predictors = index_.PredictorsAt(span),
                    .unread = scan_.data.substr(start / 8, bytes)};
    BeginInterval(lane, start % 8);

    next_x_ += scan_.span_mcus;
    if (next_x_ >= wanted.x + wanted.width) {
      next_x_ = wanted.x;
      next_span_ = FirstSpanOfRow(++next_y_);
    }
  }

  void BeginInterval(int lane, std::uint32_t skipped_bits) {
    SpanTask& task = tasks_[lane];
    task.interval_begin = task.interval_end;
    task.interval_end = task.mcus;
    if (const int interval = scan_.restart_interval; interval > 0) {
      const int mcu = task.y * scan_.mcus.width + task.x + task.interval_begin;
      task.interval_end = std::min(task.mcus, task.interval_begin + interval - mcu % interval);
    }
    const Unstuffed unstuffed = Unstuff(task.unread, bytes_ + lane * kLaneReach);
    task.unread.remove_prefix(std::min(unstuffed.read + kMarkerBytes, task.unread.size()));
    task.bit_limit = FirstBitOf(lane) + unstuffed.written * 8 + HuffmanTable::kLongestSymbol;
    lanes_.lane[lane].Begin(FirstBitOf(lane) + skipped_bits, task.interval_begin * scan_.mcu.size(),
                            task.interval_end * scan_.mcu.size());
  }

  void AddUpDc(SpanTask& task, std::int16_t* coefficients) const {
    const std::uint16_t* place =
        &lanes_.place_of[task.interval_begin * scan_.mcu.size() * kBlockArea];
    for (int mcu = task.interval_begin; mcu < task.interval_end; ++mcu) {
      for (const McuBlock& block : scan_.mcu) {
        std::int16_t& predictor = task.predictors[block.component];
        predictor += coefficients[*place];
        coefficients[*place] = predictor;
        place += kBlockArea;
      }
    }
  }

  const Scan& scan_;
  const Index& index_;
  const Planes& planes_;
  const Kernels& kernels_;
  DecodingLanes& lanes_;
  std::uint8_t* bytes_;
  std::array<SpanTask, kLanes> tasks_;
  int next_x_;
  int next_y_;
  int next_span_;
};

}  // namespace

bool DecodeSpans(const Scan& scan, const Index& index, const Planes& planes,
                 const Kernels& kernels) {
  thread_local const auto memory = std::make_unique<SpanMemory>();
  return SpanDecoder(scan, index, planes, kernels, *memory).Run();
}

bool DecodeIndexedCrop(const Scan& scan, const IndexedCrop& spec, std::uint8_t* out,
                       const Kernels& kernels) {
  const std::optional<Index> index = Index::Open(spec.index, scan);
  if (!index) return false;
  const Planes planes(scan, spec.crop, spec.reduction);
  if (!DecodeSpans(scan, *index, planes, kernels)) return false;

  std::vector<PlaneCrop> crops;
  for (const Plane& plane : planes.all()) {
    crops.push_back({{plane.rows.data, plane.rows.stride}, plane.crop});
  }
  Compose(scan, crops, spec.target, spec.flip, out, kernels);
  return true;
}

}  // namespace shardline::image::jpeg
