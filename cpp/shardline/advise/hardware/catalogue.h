#pragma once

// What Vertex AI offers, at what price, and what is known of its speed. catalogue.json holds
// every figure, and explains each.

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "shardline/advise/range.h"
#include "shardline/base/json/json_fwd.h"

namespace shardline::advise {

enum class Kind : std::uint8_t { kCpu, kGpu, kTpu };

const char* KindName(Kind kind);  // cpu, gpu or tpu

enum class FlexStart : std::uint8_t { kRefused, kAllowed, kDefault };

// One --accelerator value, on `workers` replicas.
struct Machine {
  std::string name;    // v100:4
  std::string family;  // v100
  Kind kind = Kind::kCpu;
  std::string machine_type;
  std::string accelerator_type;  // Empty, and the count 0, where Vertex AI wants none.
  int accelerator_count = 0;
  std::string tpu_topology;  // Empty where Vertex AI wants none.
  bool pod = false;          // A TPU slice of several hosts.
  bool spot_allowed = true;
  bool price_listed = true;          // Otherwise it is derived from other prices.
  std::vector<std::string> regions;  // Empty where the catalogue does not limit them.
  int workers = 1;

  // Over all workers.
  int hosts = 1;
  int devices = 1;
  int vcpus = 0;
  double usd_per_hour = 0;

  bool runs_tensorflow = true;
  std::string quota = {};  // Such as nvidia_t4_gpus. Empty if the catalogue names none.
  std::map<std::string, int> default_quota = {};  // A new project's, by region.
  FlexStart flex_start = FlexStart::kRefused;
  std::string boot_disk = {};  // Empty for Vertex AI's default.
};

// A kind of device, and the machines that hold it, smallest first. Figures are for one device.
struct Family {
  std::string name;
  Kind kind = Kind::kCpu;
  double tflops = 0;
  double memory_gb = 0;
  double memory_gb_per_second = 0;
  double step_seconds = 0;
  std::optional<Range> guessed_resnet50;  // Images a second.
  std::string note;
  std::vector<Machine> machines;
};

// A published speed of ResNet-50 training at 224 pixels.
struct Figure {
  std::string family;
  int devices = 0;
  double images_per_second = 0;
  std::string source;
};

// One image's forward pass at 224 pixels.
struct Model {
  std::string name;
  double gflops = 0;  // Multiply-adds.
  double million_activations = 0;
  double million_weights = 0;
};

struct Assumptions {
  Range published_spread;
  Range unpublished_spread;
  Range other_model_spread;
  Range calibrated_spread;
  Range kept_per_doubling_of_workers;
  Range startup_hours;
  double published_batch = 0;
  double largest_batch = 0;
  double bytes_per_activation = 0;
  double bytes_per_weight = 0;
  double reserved_gb = 0;
  double jpeg_bytes_per_pixel = 0;
  double decode_seconds_per_mb = 0;
  double least_decode_seconds = 0;
  double tf_engine_slowdown = 0;
  Range cores_per_vcpu;
  Range read_mb_per_second_per_vcpu;
  Range read_mb_per_second_per_host;
  Range spot_price_share;
  Range spot_time_spread;
};

struct PackingRates {
  double usd_per_vcpu_hour = 0;
  double usd_per_thousand_reads = 0;
  double most_vcpus = 0;
  Range startup_hours;
  Range vcpu_seconds_per_image;
  Range vcpu_seconds_per_mb;
};

struct Catalogue {
  std::string date;
  std::vector<Family> families;
  std::vector<Figure> figures;
  std::vector<Model> models;
  Model reference;  // The model that the figures are for.
  Assumptions assumptions;
  PackingRates packing;
};

// Reads `override_path`; if that is empty, $SHARDLINE_CATALOGUE; failing that, the built-in one.
Catalogue LoadCatalogue(const std::string& override_path);

// The text of the built-in catalogue.
std::string_view BuiltInCatalogue();

// Throws kUsage if there is no such family.
const Family& FamilyNamed(const Catalogue& catalogue, std::string_view name);

// Throws kUsage for us-central1-a and the like.
void RefuseZone(std::string_view region);

// An empty region is anywhere.
bool OfferedIn(const Machine& machine, std::string_view region);

// Takes any letter case, and a family's bare name for its smallest machine. Throws kUsage, naming
// the nearest valid choice, for what Vertex AI would refuse. An empty region is not checked.
Machine Resolve(const Catalogue& catalogue, std::string_view accelerator, int workers,
                std::string_view region);

Json MachineToJson(const Machine& machine);

// A project's limits in one region, by metric. One that is missing is taken to be a new project's.
using Quota = std::map<std::string, std::int64_t>;

// What a job takes of a project's Vertex AI training quota.
struct QuotaUse {
  std::string metric;  // aiplatform.googleapis.com/custom_model_training_nvidia_t4_gpus
  int amount = 0;
  std::optional<int> default_limit;  // None if no default would hold a job back.
};

// Spot and Flex-start machines count as `preemptible`, which has limits of its own.
std::vector<QuotaUse> QuotaUses(const Machine& machine, const std::string& region,
                                bool preemptible);

// The first use that is over its limit.
std::optional<QuotaUse> Shortfall(const std::vector<QuotaUse>& uses, const Quota& quota);

}  // namespace shardline::advise
