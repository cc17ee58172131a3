#pragma once

#include <CLI/CLI.hpp>

#include <cstdint>
#include <optional>
#include <string>

#include "shardline/base/json.h"

namespace shardline::cli {

// What `train` takes, shared with the commands that end in training.
// Zero, empty and absent values are filled in by TrainJob, from the recipe and the model.
struct TrainFlags {
  std::string dataset;
  std::string output;

  std::string recipe;
  std::string model;
  std::string weights;
  bool freeze_backbone = false;

  int epochs = 0;
  int size = 0;
  int batch_size = 0;
  std::uint64_t seed = 0;

  std::string augment;
  bool no_flip = false;
  std::string eval_crop = "center";
  double mixup = 0;
  double cutmix = 0;

  std::string optimizer;
  std::optional<double> learning_rate;
  std::optional<double> warmup_epochs;
  std::optional<double> weight_decay;
  std::optional<double> label_smoothing;
  std::string class_weights = "none";
  int patience = 0;

  // Where and how it runs. None of this makes a checkpoint unfit to resume.
  std::string device = "auto";
  std::string tpu;
  std::string engine = "auto";
  std::string precision = "auto";
  std::string xla = "auto";
  int threads = 0;
  int steps_per_call = 0;
  double checkpoint_every = 600;
  bool restart = false;
};

// Adds every flag but the positionals. A --seed or --threads that `command` already has is left
// alone, and its value is the caller's to copy.
void AddTrainFlags(CLI::App& command, TrainFlags& flags);

// The whole job description: "dataset", "output", "options" (what is learnt) and "runtime".
Json TrainJob(const TrainFlags& flags);

// Its "options" alone, for any name of a model.
Json TrainOptions(const TrainFlags& flags);

// A path as a job description holds it.
std::string JobPath(const std::string& path);

}  // namespace shardline::cli
