// Turns --accelerator, --workers and --region into a machine that Vertex AI accepts, and says what
// quota it takes.

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "shardline/advise/hardware/catalogue.h"
#include "shardline/base/json/json.h"
#include "shardline/base/text/spelling.h"

namespace shardline::advise {
namespace {

constexpr int kMostWorkers = 256;

// On a scale of doublings, so that 3 is nearer to 4 than to 2.
const Machine& NearestSize(const Family& family, double devices) {
  return *std::ranges::min_element(family.machines, {}, [&](const Machine& machine) {
    return std::abs(std::log(machine.devices / std::max(devices, 1.0)));
  });
}

const Machine& OfSize(const Family& family, std::string_view count, std::string_view typed) {
  const auto devices = static_cast<double>(ParseUnsigned(TrimSpace(count)).value_or(0));
  const Machine& nearest = NearestSize(family, devices);
  if (nearest.devices == devices) return nearest;
  std::vector<std::string> names;
  std::ranges::transform(family.machines, std::back_inserter(names), &Machine::name);
  const bool needs_workers = family.kind != Kind::kTpu && devices > family.machines.back().devices;
  throw Error(ErrorKind::kUsage,
              "Vertex AI has no --accelerator {}. The nearest is {}{}; it has {}", Printable(typed),
              nearest.name, needs_workers ? ", with --workers for more" : "",
              fmt::join(names, ", "));
}

const Machine& MachineNamed(const Catalogue& catalogue, std::string_view typed) {
  std::string name = AsciiLower(TrimSpace(typed));
  std::ranges::replace(name, '_', '-');
  const std::size_t colon = name.find(':');
  if (colon != std::string::npos) {
    return OfSize(FamilyNamed(catalogue, name.substr(0, colon)), name.substr(colon + 1), typed);
  }
  for (const Family& family : catalogue.families) {
    for (const Machine& machine : family.machines) {
      // Google writes a slice as v3-32.
      const std::string dashed = fmt::format("{}-{}", family.name, machine.devices);
      if (family.kind == Kind::kTpu && (dashed == name || dashed == "tpu-" + name)) return machine;
    }
  }
  return FamilyNamed(catalogue, name).machines.front();
}

void CheckWorkers(const Family& family, const Machine& machine, int workers) {
  if (workers < 1 || workers > kMostWorkers) {
    throw Error(ErrorKind::kUsage, "--workers {} is not from 1 to {}", workers, kMostWorkers);
  }
  if (workers > 1 && machine.kind == Kind::kTpu) {
    throw Error(ErrorKind::kUsage,
                "a TPU job has one worker, however many hosts it spans. In place of --workers {}, "
                "use --accelerator {}",
                workers, NearestSize(family, 1.0 * machine.devices * workers).name);
  }
}

void CheckRegion(const Family& family, const Machine& machine, std::string_view region) {
  RefuseZone(region);
  if (OfferedIn(machine, region)) return;
  std::string instead;
  for (const Machine& other : family.machines) {
    if (OfferedIn(other, region)) instead = ", or --accelerator " + other.name;
  }
  throw Error(ErrorKind::kUsage, "Vertex AI has no {} in {}, only in {}. Use --region {}{}",
              machine.name, Printable(region), fmt::join(machine.regions, ", "),
              NearestName(machine.regions, region), instead);
}

template <typename T>
Json NullIfUnset(const T& value) {
  return value == T{} ? Json() : Json(value);
}

}  // namespace

const char* KindName(Kind kind) {
  if (kind == Kind::kCpu) return "cpu";
  return kind == Kind::kGpu ? "gpu" : "tpu";
}

const Family& FamilyNamed(const Catalogue& catalogue, std::string_view name) {
  const auto found = std::ranges::find(catalogue.families, name, &Family::name);
  if (found != catalogue.families.end()) return *found;
  std::vector<std::string> names;
  std::ranges::transform(catalogue.families, std::back_inserter(names), &Family::name);
  throw Error(ErrorKind::kUsage,
              "there is no accelerator called \"{}\". The nearest is {}; the choices are {}, with "
              "a count such as :8. See `shardline advise --list`",
              Printable(name), NearestName(names, name), fmt::join(names, ", "));
}

void RefuseZone(std::string_view region) {
  if (region.size() <= 2 || region[region.size() - 2] != '-') return;
  throw Error(ErrorKind::kUsage, "--region {} is a zone. Use --region {}", Printable(region),
              Printable(region.substr(0, region.size() - 2)));
}

bool OfferedIn(const Machine& machine, std::string_view region) {
  return region.empty() || machine.regions.empty() ||
         std::ranges::count(machine.regions, AsciiLower(region)) > 0;
}

Machine Resolve(const Catalogue& catalogue, std::string_view accelerator, int workers,
                std::string_view region) {
  Machine machine = MachineNamed(catalogue, accelerator);
  const Family& family = FamilyNamed(catalogue, machine.family);
  CheckWorkers(family, machine, workers);
  CheckRegion(family, machine, region);
  machine.workers = workers;
  machine.hosts *= workers;
  machine.devices *= workers;
  machine.vcpus *= workers;
  machine.usd_per_hour *= workers;
  return machine;
}

Json MachineToJson(const Machine& machine) {
  Json json = {{"name", machine.name},
               {"kind", KindName(machine.kind)},
               {"family", machine.family},
               {"machine_type", machine.machine_type},
               {"accelerator_type", NullIfUnset(machine.accelerator_type)},
               {"accelerator_count", NullIfUnset(machine.accelerator_count)},
               {"tpu_topology", NullIfUnset(machine.tpu_topology)},
               {"pod", machine.pod},
               {"spot_allowed", machine.spot_allowed},
               {"workers", machine.workers},
               {"devices", machine.devices},
               {"vcpus", machine.vcpus},
               {"usd_per_hour", machine.usd_per_hour},
               {"price_listed", machine.price_listed}};
  if (!machine.boot_disk.empty()) json["boot_disk"] = machine.boot_disk;
  return json;
}

std::vector<QuotaUse> QuotaUses(const Machine& machine, const std::string& region,
                                bool preemptible) {
  const auto metric = [&](std::string_view name) {
    return fmt::format("aiplatform.googleapis.com/custom_model_training_{}{}",
                       preemptible ? "preemptible_" : "", name);
  };
  std::vector<QuotaUse> uses;
  if (!machine.quota.empty()) {
    const auto listed = machine.default_quota.find(region);
    const bool has_some = listed != machine.default_quota.end();
    uses.push_back({metric(machine.quota), machine.devices, has_some ? listed->second : 0});
  }
  if (machine.machine_type.starts_with("n1-")) uses.push_back({metric("cpus"), machine.vcpus, {}});
  return uses;
}

std::optional<QuotaUse> Shortfall(const std::vector<QuotaUse>& uses, const Quota& quota) {
  for (const QuotaUse& use : uses) {
    const auto known = quota.find(use.metric);
    const std::int64_t limit =
        known != quota.end() ? known->second : use.default_limit.value_or(use.amount);
    if (use.amount > limit) return use;
  }
  return std::nullopt;
}

}  // namespace shardline::advise
