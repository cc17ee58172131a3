#include "shardline/run/calibrate.h"

#include "shardline/base/json/json.h"
#include "shardline/options/values.h"
#include "shardline/run/folder.h"
#include "shardline/run/options.h"
#include "shardline/storage/paths/path.h"

namespace shardline::run {
namespace {

constexpr double kStarved = 0.1;  // A run that waits less is not limited by its input.

template <typename Read>
void ReadRunFile(storage::Storage& storage, const std::string& path, Read read) {
  constexpr std::uint64_t kLargest = 100'000'000;  // Metrics grow with the classes.
  const std::optional<std::string> text = options::ReadSmallFile(storage, path, kLargest);
  if (!text) {
    throw Error(ErrorKind::kUsage,
                "{}: no such file. --calibrate takes the metrics.json in a finished run's OUTPUT",
                Printable(path));
  }
  ReadJson(*text, Printable(path), read);
}

}  // namespace

FinishedRun ReadFinishedRun(storage::Storage& storage, const std::string& path) {
  FinishedRun run;
  Folder folder{std::string(storage::FolderOf(storage::Canonical(path)))};
  // A run's metrics are the same whenever it is repeated, so its speed lies beside them.
  const bool has_speed = path.ends_with(storage::NameOf(folder.Path(Item::kMetrics))) &&
                         folder.Has(storage, Item::kSpeed);
  ReadRunFile(storage, has_speed ? folder.Path(Item::kSpeed) : path, [&](const Json& json) {
    const Json& speed = json.contains("train") ? json.at("train") : json;
    if (!speed.contains("images_per_second")) {
      throw Error(ErrorKind::kData,
                  "{} records no speed. Calibrate with a run that trained for some --epochs",
                  Printable(path));
    }
    run.images_per_second = speed.at("images_per_second").get<double>();
    run.input_wait = speed.value("input_wait", 0.0);
    run.on_cpu = speed.value("hardware", "").starts_with("1 CPU");
    if (json.contains("output")) folder = {UnescapeBytes(json.at("output").get<std::string>())};
  });
  ReadRunFile(storage, folder.Path(Item::kOptions), [&](const Json& json) {
    run.model = UnescapeBytes(json.at("model").get<std::string>());
    run.size = InputSize::FromJson(json.at("size")).EquivalentSide();
    run.batch_size = json.at("batch_size").get<int>();
  });
  if (run.images_per_second < 1e-6 || run.images_per_second > 1e9 || run.input_wait < 0 ||
      run.input_wait >= 1 || run.size < 1 || run.batch_size < 1) {
    throw Error(ErrorKind::kData, "{} describes no possible run. Calibrate with another",
                Printable(path));
  }
  return run;
}

advise::Calibration Calibrate(const advise::Catalogue& catalogue, advise::Workload workload,
                              const FinishedRun& run, const advise::Machine& machine) {
  if (AsciiLower(run.model) != AsciiLower(workload.model)) {
    if (!KnowsModel(catalogue, run.model)) {
      throw Error(ErrorKind::kUsage, "the run trained {0}, so it calibrates only --model {0}",
                  Printable(run.model));
    }
    workload.gflops.reset();
  }
  if (workload.gflops) {
    const double sides = 1.0 * run.size / workload.size;
    *workload.gflops *= sides * sides;
  }
  workload.model = run.model;
  workload.size = run.size;
  workload.batch_size = run.batch_size;
  workload.calibration.reset();
  const advise::Estimate predicted = EstimateOn(catalogue, workload, machine);

  advise::Calibration calibration{.family = machine.family};
  const double input = run.images_per_second / predicted.input_limit.typical;
  const bool starved = run.input_wait >= kStarved;
  // A run that never waited still shows that its input is at least that fast.
  if (starved || input > 1) calibration.input = input;
  calibration.accelerator =
      run.images_per_second / (1 - run.input_wait) / predicted.accelerator_limit.typical;
  return calibration;
}

}  // namespace shardline::run
