#include "shardline/advise/estimate.h"

#include <algorithm>
#include <cmath>

#include "shardline/advise/hardware/reference.h"
#include "shardline/advise/names.h"
#include "shardline/base/json/json.h"

namespace shardline::advise {
namespace {

constexpr double kCataloguedSize = 224;
constexpr double kSecondsPerHour = 3600;
constexpr double kMega = 1e6;
constexpr double kTrainingPasses = 3;  // The backward pass costs two forward ones.
constexpr double kLeastStepsPerEpoch = 50;
constexpr int kLeastDeviceBatch = 8;

const Model* FindModel(const Catalogue& catalogue, std::string_view name) {
  const auto found = std::ranges::find(catalogue.models, AsciiLower(name), &Model::name);
  return found == catalogue.models.end() ? nullptr : &*found;
}

// The workload's model at its own size.
Model ModelOf(const Catalogue& catalogue, const Workload& workload) {
  const Model* known = FindModel(catalogue, workload.model);
  if (known == nullptr && !workload.gflops) {
    const std::optional<std::string> intended = IntendedModel(workload.model);
    throw Error(ErrorKind::kUsage,
                "the catalogue has no figures for --model {}. {} --gflops, its billions of "
                "multiply-adds for one image (ResNet-50 has {:.2g})",
                Printable(workload.model),
                intended ? fmt::format("Did you mean {}? If not, give", *intended) : "Give",
                catalogue.reference.gflops);
  }
  Model model = known != nullptr ? *known : catalogue.reference;
  const double area = std::pow(workload.size / kCataloguedSize, 2);
  const double scale = workload.gflops ? *workload.gflops / model.gflops : area;
  model.gflops *= scale;
  model.million_activations *= scale;
  if (known == nullptr) model.million_weights *= scale / area;
  return model;
}

// In images of the reference. Arithmetic and memory traffic count equally, so a mobile network
// with a tenth of the arithmetic is far from ten times as fast.
double RelativeCost(const Model& model, const Model& reference) {
  return ((model.gflops / reference.gflops) +
          (model.million_activations / reference.million_activations)) /
         2;
}

double MemoryGb(const Assumptions& assumed, const Model& model, double device_batch) {
  const double mb = (model.million_activations * assumed.bytes_per_activation * device_batch) +
                    (model.million_weights * assumed.bytes_per_weight);
  return assumed.reserved_gb + (mb / 1000);
}

// The largest power of two for each device that fits, and leaves enough steps to learn in.
int ChooseBatch(const Assumptions& assumed, const Workload& workload, const Model& model,
                const Machine& machine, double memory_gb) {
  const double global =
      std::min(assumed.largest_batch, static_cast<double>(workload.images) / kLeastStepsPerEpoch);
  const double most = std::min(assumed.published_batch,
                               std::max(global / machine.devices, 1.0 * kLeastDeviceBatch));
  int batch = 1;
  while (2 * batch <= most && MemoryGb(assumed, model, 2 * batch) <= memory_gb) batch *= 2;
  return batch * machine.devices;
}

Range AcceleratorLimit(const Catalogue& catalogue, const Workload& workload, const Model& model,
                       const Machine& machine, double batch) {
  const Assumptions& assumed = catalogue.assumptions;
  const Family& family = FamilyNamed(catalogue, machine.family);
  const double cost = RelativeCost(model, catalogue.reference);
  Range speed = ReferenceSpeed(catalogue, family, machine.devices / machine.workers);
  const bool is_reference = std::abs(cost - 1) < 0.1;
  if (!is_reference) speed = speed * assumed.other_model_spread;

  // The published figures already include a step's fixed cost, spread over a full batch.
  const double work = cost * batch / machine.devices;
  const double fixed = family.step_seconds * std::max(0.0, 1 - (work / assumed.published_batch));
  Range limit = batch / (work / speed + Exactly(fixed));

  const auto& calibration = workload.calibration;
  if (calibration && calibration->family == machine.family) {
    limit = assumed.calibrated_spread * (limit.typical * calibration->accelerator);
  }
  const Range kept = assumed.kept_per_doubling_of_workers;
  const double doublings = std::log2(machine.workers);
  return limit * Range{std::pow(kept.low, doublings), std::pow(kept.typical, doublings),
                       std::pow(kept.high, doublings)};
}

double MbPerImage(const Assumptions& assumed, const Workload& workload) {
  const double bytes =
      workload.bytes > 0 && workload.images > 0
          ? static_cast<double>(workload.bytes) / static_cast<double>(workload.images)
          : assumed.jpeg_bytes_per_pixel * workload.image_width * workload.image_height;
  return std::max(bytes, 1.0) / kMega;
}

Range DecodingLimit(const Assumptions& assumed, const Workload& workload, double mb,
                    const Machine& machine) {
  double seconds = std::max(mb * assumed.decode_seconds_per_mb, assumed.least_decode_seconds);
  if (workload.tf_engine || (workload.tensorflow_only && machine.pod)) {
    seconds *= assumed.tf_engine_slowdown;
  }
  return assumed.cores_per_vcpu * (machine.vcpus / seconds);
}

Range StorageLimit(const Assumptions& assumed, double mb, const Machine& machine) {
  return Min(assumed.read_mb_per_second_per_vcpu * machine.vcpus,
             assumed.read_mb_per_second_per_host * machine.hosts) *
         (1 / mb);
}

double Rounded(double value, int figures) {
  if (value <= 0) return 0;
  return ParseDouble(fmt::format("{:.{}e}", value, figures - 1)).value_or(value);
}

std::string FormatRough(double value) {
  const double rounded = Rounded(value, 2);
  if (rounded >= 1e15) return fmt::format("{:.1e}", rounded);
  if (rounded >= 10) return FormatCount(static_cast<std::uint64_t>(rounded));
  return fmt::format("{:.{}f}", rounded, rounded >= 1 ? 1 : 2);
}

PackingEstimate OnDataflow(const PackingRates& rates, Range vcpu_seconds, double reads) {
  const Range vcpu_hours = vcpu_seconds * (1 / kSecondsPerHour);
  // Dataflow adds workers until the work would take about as long as starting them.
  const double vcpus =
      std::min(rates.most_vcpus, std::max(2.0, vcpu_hours.typical / rates.startup_hours.typical));
  constexpr double kReadsAnHour = 4000 * kSecondsPerHour;  // The default budget.
  const Range working = vcpu_hours * (1 / vcpus);
  const auto paced = [&](double each) { return std::max(each, reads / kReadsAnHour); };
  const Range hours =
      rates.startup_hours + Range{paced(working.low), paced(working.typical), paced(working.high)};
  const double reads_usd = reads / 1000 * rates.usd_per_thousand_reads;
  return {hours, hours * (vcpus * rates.usd_per_vcpu_hour) + Exactly(reads_usd)};
}

}  // namespace

Workload WorkloadOf(const dataset::Manifest& manifest) {
  const dataset::SplitInfo& train = manifest.splits[dataset::Split::kTrain];
  if (train.Records() == 0) {
    throw Error(ErrorKind::kData, "the dataset has no train split. Pack it with --split train=...");
  }
  return {.images = train.Records(),
          .validation_images = manifest.splits[dataset::Split::kValidation].Records(),
          .image_width = manifest.mean_width,
          .image_height = manifest.mean_height,
          .bytes = train.Bytes()};
}

Workload Resized(const Catalogue& catalogue, Workload workload, int shorter_side) {
  const double scale = 1.0 * shorter_side / std::min(workload.image_width, workload.image_height);
  if (scale >= 1) return workload;
  workload.image_width = static_cast<int>(std::lround(workload.image_width * scale));
  workload.image_height = static_cast<int>(std::lround(workload.image_height * scale));
  const double as_jpeg = catalogue.assumptions.jpeg_bytes_per_pixel * workload.image_width *
                         workload.image_height * static_cast<double>(workload.images);
  workload.bytes =
      static_cast<std::uint64_t>(std::min(as_jpeg, static_cast<double>(workload.bytes)));
  return workload;
}

bool KnowsModel(const Catalogue& catalogue, std::string_view model) {
  return FindModel(catalogue, model) != nullptr;
}

std::string_view BottleneckName(Bottleneck bottleneck) {
  if (bottleneck == Bottleneck::kAccelerator) return "accelerator";
  return bottleneck == Bottleneck::kDecoding ? "decoding" : "storage";
}

Estimate EstimateOn(const Catalogue& catalogue, const Workload& workload, const Machine& machine) {
  const Assumptions& assumed = catalogue.assumptions;
  const Model model = ModelOf(catalogue, workload);
  const double memory_gb = FamilyNamed(catalogue, machine.family).memory_gb;
  const int batch = workload.batch_size > 0
                        ? workload.batch_size
                        : ChooseBatch(assumed, workload, model, machine, memory_gb);

  const double mb = MbPerImage(assumed, workload);
  const Range decoding = DecodingLimit(assumed, workload, mb, machine);
  const Range storage = StorageLimit(assumed, mb, machine);
  const Range accelerator = AcceleratorLimit(catalogue, workload, model, machine, batch);
  Range input = Min(decoding, storage);
  if (workload.calibration && workload.calibration->input) {
    input = assumed.calibrated_spread * (input.typical * *workload.calibration->input);
  }
  const Bottleneck input_bottleneck =
      decoding.typical <= storage.typical ? Bottleneck::kDecoding : Bottleneck::kStorage;

  const Range training = Min(accelerator, input);
  const Range validating = Min(accelerator * kTrainingPasses, input);
  const Range epoch_seconds = static_cast<double>(workload.images) / training +
                              static_cast<double>(workload.validation_images) / validating;
  Range hours = assumed.startup_hours + epoch_seconds * (workload.epochs / kSecondsPerHour);
  if (workload.spot) hours = hours * assumed.spot_time_spread;
  const Range price =
      (workload.spot ? assumed.spot_price_share : Exactly(1)) * machine.usd_per_hour;
  const double needed_gb = MemoryGb(assumed, model, std::ceil(1.0 * batch / machine.devices));
  return {.machine = machine,
          .batch_size = batch,
          .images_per_second = training,
          .hours = hours,
          .usd = hours * price,
          .bottleneck =
              accelerator.typical <= input.typical ? Bottleneck::kAccelerator : input_bottleneck,
          .accelerator_limit = accelerator,
          .input_limit = input,
          .memory_gb = needed_gb,
          .fits = needed_gb <= memory_gb,
          .batch_divides = batch % machine.devices == 0,
          .measured = HasPublishedFigure(catalogue, machine)};
}

Json RangeToJson(Range range) {
  return {{"low", Rounded(range.low, 4)},
          {"typical", Rounded(range.typical, 4)},
          {"high", Rounded(range.high, 4)}};
}

Json EstimateToJson(const Estimate& estimate) {
  return {{"accelerator", estimate.machine.name},
          {"workers", estimate.machine.workers},
          {"batch_size", estimate.batch_size},
          {"images_per_second", RangeToJson(estimate.images_per_second)},
          {"hours", RangeToJson(estimate.hours)},
          {"usd", RangeToJson(estimate.usd)},
          {"fits", estimate.fits},
          {"memory_gb", Rounded(estimate.memory_gb, 3)},
          {"batch_divides", estimate.batch_divides},
          {"bottleneck", BottleneckName(estimate.bottleneck)},
          {"measured", estimate.measured},
          {"machine", MachineToJson(estimate.machine)}};
}

std::string FormatRange(Range range) {
  return fmt::format("{}-{}", FormatRough(range.low), FormatRough(range.high));
}

PackingEstimate EstimatePacking(const Catalogue& catalogue, std::uint64_t images,
                                std::uint64_t bytes) {
  const PackingRates& rates = catalogue.packing;
  const auto count = static_cast<double>(images);
  const Range vcpu_seconds = rates.vcpu_seconds_per_image * count +
                             rates.vcpu_seconds_per_mb * (static_cast<double>(bytes) / kMega);
  return OnDataflow(rates, vcpu_seconds, count);
}

PackingEstimate EstimateFeatures(const Catalogue& catalogue, const Workload& workload) {
  // Between what a vCPU does in int8 with VNNI, and in float32 without.
  constexpr Range kVcpuSecondsPerGflop = {0.008, 0.018, 0.04};
  const double gflops = ModelOf(catalogue, workload).gflops * static_cast<double>(workload.images);
  return OnDataflow(catalogue.packing, kVcpuSecondsPerGflop * gflops, 0);
}

}  // namespace shardline::advise
