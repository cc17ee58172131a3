#include "shardline/advise/bill.h"

namespace shardline::advise {
namespace {

constexpr double kUsdAGigabyteMonth = 0.02;
constexpr Range kUsdToMoveAGigabyte = {0.02, 0.05, 0.14};
constexpr double kFeatureBytes = 12'288;  // Of an image, in a large dataset.

}  // namespace

Bill BillFor(const Catalogue& catalogue, const Workload& workload, const Advice& advice) {
  const auto images = static_cast<double>(workload.images);
  const double pixels = images * workload.image_width * workload.image_height;
  const double bytes = workload.bytes > 0 ? static_cast<double>(workload.bytes)
                                          : catalogue.assumptions.jpeg_bytes_per_pixel * pixels;
  Workload million = workload;
  million.images = 1'000'000;
  Bill bill{
      .packing = EstimatePacking(catalogue, workload.images, static_cast<std::uint64_t>(bytes)),
      .dataset_usd_a_month = kUsdAGigabyteMonth * bytes / 1e9,
      .usd_a_million_predictions = EstimateFeatures(catalogue, million).usd,
      .transfer_usd = kUsdToMoveAGigabyte * (bytes / 1e9)};
  const auto add = [&](std::string name, Range hours, Range usd) {
    bill.ways.push_back({std::move(name), bill.packing.hours + hours,
                         bill.packing.usd + usd + Exactly(bill.dataset_usd_a_month)});
  };
  const Workload frozen{.images = workload.images, .model = "dinov2-small", .size = 196};
  if (KnowsModel(catalogue, frozen.model)) {
    const PackingEstimate features = EstimateFeatures(catalogue, frozen);
    add("a head on dinov2-small's features, with no GPU", features.hours,
        features.usd + Exactly(kUsdAGigabyteMonth * kFeatureBytes * images / 1e9));
  }
  const std::string recommended = Label(advice.recommended.machine);
  add("training on " + recommended + ", as recommended", advice.recommended.hours,
      advice.recommended.usd);
  if (const std::string fastest = Label(advice.fastest.machine); fastest != recommended) {
    add("training on " + fastest + ", the fastest", advice.fastest.hours, advice.fastest.usd);
  }
  return bill;
}

}  // namespace shardline::advise
