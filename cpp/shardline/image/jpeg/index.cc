#include "shardline/image/jpeg/index.h"

#include <algorithm>
#include <utility>

#include "shardline/image/bytes.h"

namespace shardline::image::jpeg {
namespace {

constexpr std::size_t kEntryBytes = 6;
constexpr int kPredictorBits = 11;
constexpr int kPredictorBias = 1 << (kPredictorBits - 1);
static_assert(kSpanLengthBits + kMaxComponents * kPredictorBits == kEntryBytes * 8);

// Returns false if they do not fit.
bool WriteEntry(std::uint32_t bits, const Predictors& predictors, char* out) {
  std::uint64_t entry = bits;
  bool fits = bits >> kSpanLengthBits == 0;
  for (int c = 0; c < kMaxComponents; ++c) {
    const std::uint64_t biased = predictors[c] + kPredictorBias;
    fits &= biased >> kPredictorBits == 0;
    entry |= biased << (kSpanLengthBits + c * kPredictorBits);
  }
#pragma GCC unroll 6
  for (std::size_t i = 0; i < kEntryBytes; ++i) out[i] = static_cast<char>(entry >> 8 * i);
  return fits;
}

std::uint32_t SpanBits(const std::uint8_t* entry) {
  return (entry[0] | entry[1] << 8) & ((1 << kSpanLengthBits) - 1);
}

}  // namespace

std::string WriteIndex(const Scan& scan, const ParsedScan& parsed) {
  std::string bytes(1 + scan.SpanCount() * kEntryBytes, kJpegIndexVersion);
  char* out = bytes.data() + 1;
  DcSums dc(scan, parsed);
  std::uint32_t start = 0;
  for (int y = 0; y < scan.mcus.height; ++y) {
    for (int x = 0; x < scan.mcus.width; x += scan.span_mcus, out += kEntryBytes) {
      const int mcus = std::min(scan.span_mcus, scan.mcus.width - x);
      const std::uint32_t end = parsed.mcu_ends[y * scan.mcus.width + x + mcus - 1];
      if (!WriteEntry(end - std::exchange(start, end), dc.predictors(), out)) return {};
      for (int i = 0; i < mcus; ++i) dc.TakeMcu([](const McuBlock&, int) {});
    }
  }
  return bytes;
}

std::string IndexOf(const JpegReader& header) {
  const std::optional<Scan> scan = DescribeScan(header);
  const std::optional<ParsedScan> parsed = scan ? ParseScan(*scan) : std::nullopt;
  return parsed ? WriteIndex(*scan, *parsed) : "";
}

std::size_t ScanBytes(std::string_view index) {
  std::size_t bits = 0;
  for (std::size_t at = 1; Holds(index, at, kEntryBytes); at += kEntryBytes) {
    bits += SpanBits(Unsigned(index) + at);
  }
  return bits / 8;
}

std::optional<Index> Index::Open(std::string_view bytes, const Scan& scan) {
  const std::size_t spans = scan.SpanCount();
  if (bytes.size() != 1 + spans * kEntryBytes || bytes[0] != kJpegIndexVersion) return std::nullopt;
  Index index;
  index.entries_ = bytes.substr(1);
  index.starts_.resize(spans + 1);
  std::uint64_t bit = 0;
  for (std::size_t i = 0; i < spans; ++i) {
    bit += SpanBits(Unsigned(index.entries_) + i * kEntryBytes);
    index.starts_[i + 1] = bit;
  }
  if (bit % 8 != 0 || !HasAt(scan.data, bit / 8, "\xff\xd9")) return std::nullopt;
  return index;
}

Predictors Index::PredictorsAt(int span) const {
  const std::uint8_t* bytes = Unsigned(entries_) + span * kEntryBytes;
  std::uint64_t entry = 0;
#pragma GCC unroll 6
  for (std::size_t i = 0; i < kEntryBytes; ++i) entry |= std::uint64_t{bytes[i]} << 8 * i;
  const auto predictor = [&](int c) {
    const int biased =
        entry >> (kSpanLengthBits + c * kPredictorBits) & ((1 << kPredictorBits) - 1);
    return static_cast<std::int16_t>(biased - kPredictorBias);
  };
  return {predictor(0), predictor(1), predictor(2)};
}

}  // namespace shardline::image::jpeg
