#include "shardline/commands/cloud/vertex_options.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "shardline/base/error.h"
#include "shardline/base/text/text.h"
#include "shardline/storage/paths/path.h"

namespace shardline::commands {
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

}  // namespace

void Place::Declare(options::OptionList& list) {
  list.Add("project", project, options::Text("ID"), "The Google Cloud project");
  list.Add("region", region, options::Text("REGION"),
           "The Google Cloud region, such as us-central1");
}

void VertexOptions::Declare(options::OptionList& list) {
  using options::Text, options::TypedPath;
  constexpr double kYear = 365 * 86'400;

  place.Declare(list);
  list.Add("dry_run", dry_run, "Check the project, print the CustomJob, and start nothing");
  list.Add("skip_checks", skip_checks,
           "Start even if the checks of the project's APIs, quota and roles find problems");
  list.Add("yes", yes, "Start cloud jobs without asking first").letter = 'y';
  list.Add("no_wait", no_wait, "Return once Vertex AI has accepted the job");
  list.Add("wheel", wheel, TypedPath("FILE"),
           "The Shardline wheel that the job installs (default: built from this installation)");

  list.Heading(kVertexHeading);
  list.Add("accelerator", accelerator, Text("NAME"),
           "The machine to train on: auto, cpu, t4, l4, v100:4, a100, tpu-v3:8 and so on. advise "
           "--list shows them all");
  list.Add("workers", workers, options::WholeNumber(1, 1000),
           "How many machines to train on (default 1)");
  list.Add("catalogue", catalogue, TypedPath("FILE"),
           "Machines and prices, in place of the built-in ones");
  list.Add("spot", spot,
           "Use Spot machines, which cost less. Training resumes if they are taken back");
  list.Add("flex_start", flex_start, "Wait up to a day for scarce GPUs, at no cost while waiting");
  list.Add("reservation", reservation, Text("NAME"),
           "Take the machines from a reservation: projects/P/zones/Z/reservations/R, or any");
  list.Add("time_limit", time_limit, options::Duration(0, 1, kYear),
           "Stop the job after 90m, 12h, 2d... (default: 3 times the slowest estimate)");
  list.Add("stall_limit", stall_limit, options::Duration(0, 0, kYear),
           "Fail after this long without progress (default 30m; 0s for never)");
  list.Add("service_account", service_account, Text("EMAIL"),
           "The service account that the jobs run as");
  list.Add("label", labels, Text("KEY=VALUE", "str | Sequence[str] | Mapping[str, str]"),
           "A label for the jobs and their bills; may be repeated");
  list.Add("image", image, Text("URI"),
           "A container image with Shardline and TensorFlow (default: install them at start)");
  list.Add("package", package, TypedPath("DIR"),
           "The folder with the code of --model package.module:function");
  list.Add("package_data", package_data, Text("PATTERN", "str | Sequence[str]"),
           "Files in --package to upload besides its .py files, such as '*.yaml'; may be repeated");
  list.Add("requirements", requirements, TypedPath("FILE"),
           "A requirements file of more packages to install at start");
  list.Add("pip_index_url", pip_index_url, Text("URL"),
           "The index to install packages from (default: PyPI)");
  list.Add("job_spec", job_spec, TypedPath("FILE"),
           "YAML or JSON to add to the CustomJob, such as a network or an encryption key");
  list.Add("register", register_model, "Upload the model to the Model Registry");
  list.Add("serving_image", serving_image, Text("URI"),
           "The container image that serves a registered model");
}

bool VertexOptions::ChoosesAccelerator() const {
  return accelerator.empty() || AsciiLower(accelerator) == "auto";
}

std::string Place::Parent() const {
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

void Check(const VertexOptions& vertex) {
  vertex.place.Parent();
  ParseLabels(vertex.labels);
  if (std::ranges::count(std::array{vertex.spot, vertex.flex_start, !vertex.reservation.empty()},
                         true) > 1) {
    throw Error(ErrorKind::kUsage,
                "--spot, --flex-start and --reservation exclude each other. Give one");
  }
  if (const auto parts = SplitText(vertex.reservation, '/');
      !vertex.reservation.empty() && vertex.reservation != "any" &&
      (parts.size() != 6 || !parts[3].starts_with(vertex.place.region + "-"))) {
    throw Error(ErrorKind::kUsage,
                "--reservation {}: expected any, or projects/PROJECT/zones/ZONE/reservations/NAME "
                "with a zone of {}",
                Printable(vertex.reservation), vertex.place.region);
  }
  if (vertex.register_model && vertex.no_wait) {
    throw Error(ErrorKind::kUsage,
                "--register waits for the model. Leave out --no-wait, or add --register to the "
                "same command later");
  }
  if (!vertex.service_account.empty() && std::ranges::count(vertex.service_account, '@') != 1) {
    throw Error(ErrorKind::kUsage, "--service-account {}: expected its email address",
                Printable(vertex.service_account));
  }
}

Json VertexOptionsToJson(VertexOptions vertex) {
  if (vertex.wheel == "none") vertex.wheel.clear();
  for (std::string* path :
       {&vertex.wheel, &vertex.package, &vertex.requirements, &vertex.job_spec}) {
    if (!path->empty()) *path = storage::Canonical(*path);
  }
  Json json = options::ListOf(vertex).ToJson();
  json["label"] = ParseLabels(vertex.labels);
  return json;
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

}  // namespace shardline::commands
