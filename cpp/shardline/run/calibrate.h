#pragma once

#include <string>

#include "shardline/advise/estimate.h"
#include "shardline/advise/hardware/catalogue.h"
#include "shardline/storage/storage.h"

namespace shardline::run {

// How fast a finished run trained, and what.
struct FinishedRun {
  double images_per_second = 0;
  double input_wait = 0;  // The share of its time.
  bool on_cpu = false;
  std::string model;
  int size = 0;
  int batch_size = 0;
};

// `path` is a run's metrics.json, or what `train --json` printed. Also reads its options.json.
FinishedRun ReadFinishedRun(storage::Storage& storage, const std::string& path);

// Takes the run to have been on `machine`, with images like the workload's.
advise::Calibration Calibrate(const advise::Catalogue& catalogue, advise::Workload workload,
                              const FinishedRun& run, const advise::Machine& machine);

}  // namespace shardline::run
