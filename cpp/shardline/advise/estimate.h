#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "shardline/advise/hardware/catalogue.h"
#include "shardline/advise/range.h"
#include "shardline/base/json/json_fwd.h"
#include "shardline/dataset/format/manifest.h"

namespace shardline::advise {

// What a finished run showed, as multiples of the speeds that we would have predicted for it.
struct Calibration {
  std::string family;
  double accelerator = 1;       // For that family.
  std::optional<double> input;  // For every machine; absent if the run did not test it.
};

struct Workload {
  std::uint64_t images = 0;  // In the training split.
  std::uint64_t validation_images = 0;
  int image_width = 0;  // Means, as stored.
  int image_height = 0;
  std::uint64_t bytes = 0;  // Of all `images`; 0 to take them for JPEG photos of that size.

  std::string model = "resnet50";
  // Multiply-adds for one image at `size`. Without it, a model that the catalogue lacks is kUsage.
  std::optional<double> gflops;
  int size = 224;
  int epochs = 1;
  int batch_size = 0;  // Global; 0 to choose one for each machine.

  std::optional<double> deadline_hours;
  std::optional<double> budget_usd;
  std::string region;  // Empty for anywhere.
  std::optional<Calibration> calibration;

  bool tensorflow_only = false;  // Which rules out some TPUs, and puts Pods on the tf engine.
  bool tf_engine = false;        // On every machine.

  bool spot = false;
  bool flex_start = false;
  std::optional<Quota> quota = {};  // To choose only what it allows. It needs a region.
};

// Whether the machine would come from Spot's or Flex-start's quota.
inline bool IsPreemptible(const Workload& workload, const Machine& machine) {
  return workload.spot || workload.flex_start || machine.flex_start == FlexStart::kDefault;
}

// Fills in the images; the rest is the caller's.
Workload WorkloadOf(const dataset::Manifest& manifest);

// The same images once packed with `--resize shorter_side`.
Workload Resized(const Catalogue& catalogue, Workload workload, int shorter_side);

// Whether a model can be estimated without Workload::gflops.
bool KnowsModel(const Catalogue& catalogue, std::string_view model);

enum class Bottleneck : std::uint8_t { kAccelerator, kDecoding, kStorage };
std::string_view BottleneckName(Bottleneck bottleneck);

struct Estimate {
  Machine machine;
  int batch_size = 0;
  Range images_per_second;
  Range hours;  // Start-up included, as it is billed.
  Range usd;
  Bottleneck bottleneck = Bottleneck::kAccelerator;
  Range accelerator_limit;  // Images a second, were nothing else to hold it back.
  Range input_limit;
  double memory_gb = 0;  // Needed on each device.
  bool fits = false;
  bool batch_divides = false;  // Training refuses a batch that the devices cannot share equally.
  bool measured = false;       // ResNet-50's speed on this very machine has been published.
};

Estimate EstimateOn(const Catalogue& catalogue, const Workload& workload, const Machine& machine);

// Each range is {"low", "typical", "high"}.
Json RangeToJson(Range range);
Json EstimateToJson(const Estimate& estimate);

// "1.5-3.2", to two or three figures.
std::string FormatRange(Range range);

// Packing on Dataflow, bucket operations included. Rough: no job has been timed.
struct PackingEstimate {
  Range hours;
  Range usd;
};

// `bytes` is the size of all the images together.
PackingEstimate EstimatePacking(const Catalogue& catalogue, std::uint64_t images,
                                std::uint64_t bytes);

// Computing a frozen network's features on Dataflow. The workload's `images` are all of them.
PackingEstimate EstimateFeatures(const Catalogue& catalogue, const Workload& workload);

}  // namespace shardline::advise
