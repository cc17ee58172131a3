#include "cli/cloud_flags.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <string_view>

#include "cli/train_flags.h"
#include "shardline/base/error.h"
#include "shardline/base/text.h"

namespace shardline::cli {
namespace {

bool IsLowerLetter(char c) { return c >= 'a' && c <= 'z'; }
bool IsDecimalDigit(char c) { return c >= '0' && c <= '9'; }

// Whether `text` is lower-case letters, digits and the characters in `others`.
bool IsCloudName(std::string_view text, std::string_view others) {
  return std::ranges::all_of(text, [&](char c) {
    return IsLowerLetter(c) || IsDecimalDigit(c) || others.find(c) != std::string_view::npos;
  });
}

// Google takes any script's lower-case letters, and is left to judge those beyond ASCII.
bool IsLabelText(std::string_view text) {
  constexpr std::ptrdiff_t kLongest = 63;
  const auto characters = std::ranges::count_if(text, [](char c) { return (c & 0xC0) != 0x80; });
  std::string ascii(text);
  std::erase_if(ascii, [](char c) { return (c & 0x80) != 0; });
  return IsUtf8(text) && characters <= kLongest && IsCloudName(ascii, "_-");
}

Json ParseLabels(const std::vector<std::string>& labels) {
  constexpr std::size_t kMostLabels = 62;  // Two more are ours.
  Json parsed = Json::object();
  for (const std::string& label : labels) {
    const auto sides = SplitText(label, '=');
    const std::string key(TrimSpace(sides.front()));
    const std::string value(TrimSpace(sides.back()));
    if (sides.size() != 2 || key.empty() || key.find_first_of("0123456789_-") == 0 ||
        !IsLabelText(key) || !IsLabelText(value) || key.starts_with("shardline-")) {
      throw Error(ErrorKind::kUsage,
                  "--label {}: expected key=value, each at most 63 lower-case letters, digits, _ "
                  "and -. A key starts with a letter, and not with shardline-",
                  Printable(label));
    }
    parsed[key] = value;
  }
  if (parsed.size() > kMostLabels) {
    throw Error(ErrorKind::kUsage, "a job takes at most {} labels", kMostLabels);
  }
  return parsed;
}

std::int64_t TimeLimitSeconds(std::string_view text) {
  if (text.empty()) return 0;
  constexpr std::string_view kUnits = "smhd";
  constexpr std::array<double, 4> kSeconds = {1, 60, 3600, 86'400};
  const std::size_t unit = kUnits.find(text.back());
  const auto amount = ParseDouble(TrimSpace(text.substr(0, text.size() - 1)));
  const double seconds = amount && unit < kUnits.size() ? *amount * kSeconds.at(unit) : 0;
  if (seconds >= 1 && seconds <= 365 * kSeconds.back()) return std::llround(seconds);
  throw Error(ErrorKind::kUsage, "--time-limit {}: expected a time such as 90m, 12h or 2d",
              Printable(text));
}

std::string OptionalPath(const std::string& path) { return path.empty() ? "" : JobPath(path); }

}  // namespace

void AddCloudFlags(CLI::App& command, CloudFlags& flags) {
  const auto add = [&](const char* name, auto& value, const char* kind, const char* help) {
    return command.add_option(name, value, help)->type_name(kind)->group(kCloudHeading);
  };
  const auto add_switch = [&](const char* name, bool& value, const char* help) {
    command.add_flag(name, value, help)->group(kCloudHeading);
  };
  add("--accelerator", flags.accelerator, "NAME",
      "cpu, v100:4, t4, l4, a100, h100, tpu-v3:8 and so on (see advise --list), or auto");
  add("--workers", flags.workers, "N", "How many such machines (default 1)")
      ->check(CLI::Range(1, 1000).description(""));
  add("--catalogue", flags.catalogue, "FILE", "Machines and prices, in place of the built-in ones");
  add_switch("--spot", flags.spot, "Cheaper machines that may be taken back; training resumes");
  add("--time-limit", flags.time_limit, "TIME", "Stop the job after 90m, 12h, 2d... (default 7d)");
  add("--service-account", flags.service_account, "EMAIL", "Whom the training job runs as");
  add("--label", flags.labels, "KEY=VALUE", "For the job and its bill; may be repeated")
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
      ->allow_extra_args(false)
      ->delimiter(',');
  add("--image", flags.image, "URI",
      "An image that has Shardline and TensorFlow (default: install them at start)");
  add("--package", flags.package, "DIR", "The code of --model package.module:function");
  add("--requirements", flags.requirements, "FILE", "More packages to install at start");
  add_switch("--register", flags.register_model, "Upload the model to the Model Registry");
  add("--serving-image", flags.serving_image, "URI", "What serves a registered model");
}

void AddPlaceFlags(CLI::App& command, std::string& project, std::string& region) {
  command.add_option("--project", project, "The Google Cloud project")->type_name("ID");
  command.add_option("--region", region, "Such as us-central1")->type_name("REGION");
}

std::string CloudParent(const std::string& project, const std::string& region) {
  if (project.empty() || region.empty()) {
    throw Error(ErrorKind::kUsage, "Vertex AI needs --project and --region");
  }
  if (!IsCloudName(project, "-.:")) {
    throw Error(ErrorKind::kUsage, "--project {}: expected a project's id or number, not its name",
                Printable(project));
  }
  if (!IsCloudName(region, "-") || !IsLowerLetter(region.front()) ||
      !IsDecimalDigit(region.back()) || std::ranges::count(region, '-') != 1) {
    throw Error(ErrorKind::kUsage, "--region {}: expected a region, such as us-central1",
                Printable(region));
  }
  return fmt::format("projects/{}/locations/{}", project, region);
}

Json CloudSettings(const CloudFlags& flags) {
  CloudParent(flags.project, flags.region);
  if (flags.register_model && flags.no_wait) {
    throw Error(ErrorKind::kUsage,
                "--register waits for the model. Leave out --no-wait, or add --register to the "
                "same command later");
  }
  if (!flags.service_account.empty() && std::ranges::count(flags.service_account, '@') != 1) {
    throw Error(ErrorKind::kUsage, "--service-account {}: expected its email address",
                Printable(flags.service_account));
  }
  return {{"project", flags.project},
          {"region", flags.region},
          {"image", flags.image},
          {"wheel", flags.wheel == "none" ? "" : OptionalPath(flags.wheel)},
          {"package", OptionalPath(flags.package)},
          {"requirements", OptionalPath(flags.requirements)},
          {"spot", flags.spot},
          {"service_account", flags.service_account},
          {"labels", ParseLabels(flags.labels)},
          {"time_limit", TimeLimitSeconds(flags.time_limit)},
          {"register", flags.register_model},
          {"serving_image", flags.serving_image},
          {"wait", !flags.no_wait},
          {"dry_run", flags.dry_run}};
}

void RequireBucket(const std::string& path, const std::string& what) {
  constexpr std::string_view kScheme = "gs://";
  if (path.starts_with(kScheme) && IsUtf8(path)) {
    const std::string_view bucket = SplitText(path, '/').at(2);
    if (!bucket.empty() && IsCloudName(bucket, "-_.")) return;
    throw Error(ErrorKind::kUsage,
                "{} {} names no bucket. Put in your own, in lower-case letters, digits, -, _ and .",
                what, Printable(path));
  }
  throw Error(ErrorKind::kUsage, "Vertex AI cannot reach {}. {} must be gs://BUCKET/FOLDER",
              Printable(path), what);
}

}  // namespace shardline::cli
