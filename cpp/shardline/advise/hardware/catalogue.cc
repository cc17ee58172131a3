#include "shardline/advise/hardware/catalogue.h"

#include <algorithm>
#include <utility>

#include "shardline/base/json/json.h"
#include "shardline/options/values.h"
#include "shardline/storage/open.h"

namespace shardline::advise {
namespace {

// Bounds under which no estimate overflows or divides by zero.
constexpr double kSmallestFigure = 1e-9;
constexpr double kLargestFigure = 1e6;

// Reads a catalogue's parts, and names the file and the key when one makes no sense.
class CatalogueReader {
 public:
  explicit CatalogueReader(std::string origin) : origin_(std::move(origin)) {}

  Catalogue Read(const Json& json) const {
    Catalogue catalogue{.date = Printable(json.at("date").get<std::string>()),
                        .assumptions = ReadAssumptions(json.at("assumptions")),
                        .packing = ReadPacking(json.at("packing"))};
    for (const auto& [name, family] : json.at("families").items()) {
      catalogue.families.push_back(ReadFamily(name, family));
    }
    for (const Json& figure : json.at("resnet50_figures")) {
      catalogue.figures.push_back(ReadFigure(figure, catalogue));
    }
    for (const auto& [name, model] : json.at("models").items()) {
      catalogue.models.push_back(ReadModel(name, model));
    }
    const auto reference = json.at("reference_model").get<std::string>();
    catalogue.reference = ReadModel(reference, json.at("models").at(reference));
    if (catalogue.figures.empty()) throw Malformed("resnet50_figures", "must not be empty");
    return catalogue;
  }

 private:
  Error Malformed(std::string_view key, std::string_view rule) const {
    return {ErrorKind::kData, "{} is malformed: \"{}\" {}", origin_, Printable(key), rule};
  }

  double Checked(const Json& value, std::string_view key) const {
    if (!value.is_number() || value < kSmallestFigure || value > kLargestFigure) {
      throw Malformed(key, "must be a number above 0 and at most a million");
    }
    return value.get<double>();
  }

  double Number(const Json& json, const char* key) const { return Checked(json.at(key), key); }

  int Count(const Json& json, const char* key) const {
    if (!json.at(key).is_number_integer()) throw Malformed(key, "must be a whole number");
    return static_cast<int>(Number(json, key));
  }

  Range Spread(const Json& json, const char* key) const {
    const Json& list = json.at(key);
    if (!list.is_array() || list.size() != 3 || list[0] > list[1] || list[1] > list[2]) {
      throw Malformed(key, "must be [low, typical, high]");
    }
    return {Checked(list[0], key), Checked(list[1], key), Checked(list[2], key)};
  }

  Kind ReadKind(const Json& json) const {
    if (json == "cpu") return Kind::kCpu;
    if (json == "gpu") return Kind::kGpu;
    if (json == "tpu") return Kind::kTpu;
    throw Malformed("kind", "must be cpu, gpu or tpu");
  }

  Family ReadFamily(const std::string& name, const Json& json) const {
    Family family{.name = AsciiLower(name),
                  .kind = ReadKind(json.at("kind")),
                  .memory_gb = Number(json, "memory_gb"),
                  .step_seconds = Number(json, "step_seconds"),
                  .note = Printable(json.value("note", ""))};
    if (json.contains("guessed_resnet50")) {
      family.guessed_resnet50 = Spread(json, "guessed_resnet50");
    } else {
      family.tflops = Number(json, "tflops");
      family.memory_gb_per_second = Number(json, "memory_gb_per_second");
    }
    for (const Json& own : json.at("machines")) {
      Json machine = json;  // A machine takes from its family whatever it does not state.
      machine.update(own);
      family.machines.push_back(ReadMachine(family, machine));
    }
    if (family.machines.empty()) throw Malformed(name, "must have machines");
    std::ranges::stable_sort(family.machines, {}, &Machine::devices);
    return family;
  }

  Machine ReadMachine(const Family& family, const Json& json) const {
    const int devices = Count(json, "devices");
    const int hosts = json.contains("hosts") ? Count(json, "hosts") : 1;
    const std::string type = json.value("accelerator_type", "");
    const bool bare = family.kind == Kind::kCpu && devices == 1;
    return {.name = bare ? family.name : fmt::format("{}:{}", family.name, devices),
            .family = family.name,
            .kind = family.kind,
            .machine_type = json.at("machine_type").get<std::string>(),
            .accelerator_type = type,
            .accelerator_count = type.empty() ? 0 : devices,
            .tpu_topology = json.value("tpu_topology", ""),
            .pod = hosts > 1,
            .spot_allowed = json.value("spot_allowed", hosts == 1),
            .price_listed = json.value("price_listed", true),
            .regions = json.value("regions", std::vector<std::string>()),
            .hosts = hosts,
            .devices = devices,
            .vcpus = Count(json, "vcpus"),
            .usd_per_hour = Number(json, "usd_per_hour"),
            .runs_tensorflow = json.value("runs_tensorflow", true),
            .quota = Printable(json.value("quota", "")),
            .default_quota = json.value("default_quota", std::map<std::string, int>()),
            .flex_start = ReadFlexStart(json.value("flex_start", "")),
            .boot_disk = json.value("boot_disk", "")};
  }

  FlexStart ReadFlexStart(const std::string& text) const {
    if (text.empty()) return FlexStart::kRefused;
    if (text == "allowed") return FlexStart::kAllowed;
    if (text == "default") return FlexStart::kDefault;
    throw Malformed("flex_start", "must be allowed or default");
  }

  Figure ReadFigure(const Json& json, const Catalogue& catalogue) const {
    Figure figure{AsciiLower(json.at("family").get<std::string>()), Count(json, "devices"),
                  Number(json, "images_per_second"),
                  Printable(json.at("source").get<std::string>())};
    if (std::ranges::count(catalogue.families, figure.family, &Family::name) == 0) {
      throw Malformed(figure.family, "is in resnet50_figures, but not in families");
    }
    return figure;
  }

  Model ReadModel(const std::string& name, const Json& list) const {
    return {AsciiLower(name), Checked(list.at(0), name), Checked(list.at(1), name),
            Checked(list.at(2), name)};
  }

  Assumptions ReadAssumptions(const Json& json) const {
    return {.published_spread = Spread(json, "published_spread"),
            .unpublished_spread = Spread(json, "unpublished_spread"),
            .other_model_spread = Spread(json, "other_model_spread"),
            .calibrated_spread = Spread(json, "calibrated_spread"),
            .kept_per_doubling_of_workers = Spread(json, "kept_per_doubling_of_workers"),
            .startup_hours = Spread(json, "startup_hours"),
            .published_batch = Number(json, "published_batch"),
            .largest_batch = Number(json, "largest_batch"),
            .bytes_per_activation = Number(json, "bytes_per_activation"),
            .bytes_per_weight = Number(json, "bytes_per_weight"),
            .reserved_gb = Number(json, "reserved_gb"),
            .jpeg_bytes_per_pixel = Number(json, "jpeg_bytes_per_pixel"),
            .decode_seconds_per_mb = Number(json, "decode_seconds_per_mb"),
            .least_decode_seconds = Number(json, "least_decode_seconds"),
            .tf_engine_slowdown = Number(json, "tf_engine_slowdown"),
            .cores_per_vcpu = Spread(json, "cores_per_vcpu"),
            .read_mb_per_second_per_vcpu = Spread(json, "read_mb_per_second_per_vcpu"),
            .read_mb_per_second_per_host = Spread(json, "read_mb_per_second_per_host"),
            .spot_price_share = Spread(json, "spot_price_share"),
            .spot_time_spread = Spread(json, "spot_time_spread")};
  }

  PackingRates ReadPacking(const Json& json) const {
    return {.usd_per_vcpu_hour = Number(json, "usd_per_vcpu_hour"),
            .usd_per_thousand_reads = Number(json, "usd_per_thousand_reads"),
            .most_vcpus = Number(json, "most_vcpus"),
            .startup_hours = Spread(json, "startup_hours"),
            .vcpu_seconds_per_image = Spread(json, "vcpu_seconds_per_image"),
            .vcpu_seconds_per_mb = Spread(json, "vcpu_seconds_per_mb")};
  }

  std::string origin_;
};

Catalogue ParseCatalogue(std::string_view text, const std::string& origin) {
  return ReadJson(text, origin,
                  [&](const Json& json) { return CatalogueReader(origin).Read(json); });
}

}  // namespace

std::string_view BuiltInCatalogue() {
  return
#include "catalogue.inc"
      ;
}

Catalogue LoadCatalogue(const std::string& override_path) {
  const std::string path =
      override_path.empty() ? Environment("SHARDLINE_CATALOGUE").value_or("") : override_path;
  if (path.empty()) return ParseCatalogue(BuiltInCatalogue(), "the built-in catalogue");
  const std::optional<std::string> text = options::ReadSmallFile(*storage::Open(), path);
  if (!text) {
    throw Error(ErrorKind::kUsage,
                "{} {}: no such file. `shardline advise --print-catalogue` gives one to edit",
                override_path.empty() ? "SHARDLINE_CATALOGUE" : "--catalogue", Printable(path));
  }
  return ParseCatalogue(*text, "the catalogue " + Printable(path));
}

}  // namespace shardline::advise
