#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "shardline/image/augment/policy.h"

namespace shardline::loader {

enum class Augment : std::uint8_t { kNone, kLight, kImagenet, kWhole };
enum class EvalCrop : std::uint8_t { kCenter, kFull, kPad };

// kStatic gives each host an order of its own. kElastic gives the same global batches on any number
// of hosts that divides kElasticHosts.
enum class Order : std::uint8_t { kStatic, kElastic };

inline constexpr int kElasticHosts = 64;

// How often an epoch draws each record: once, so that classes come equally often, or so that they
// come in proportion to the square root of their sizes. A record counts under its rarest label.
enum class Sample : std::uint8_t { kNone, kBalanced, kSqrt };

using Policy = image::Policy;

struct Options {
  std::string split = "train";
  int batch_size = 256;  // On this host.
  int size = 224;
  bool training = true;  // Shuffle and augment.
  Augment augment = Augment::kLight;
  bool flip = true;
  EvalCrop eval_crop = EvalCrop::kCenter;
  std::uint64_t seed = 0;
  std::optional<std::uint64_t> epochs = 1;  // Nothing for no end.
  std::uint64_t start_step = 0;             // Counted across epochs.
  int host = 0;
  int hosts = 1;
  int threads = 0;                // 0 for every usable core.
  std::uint64_t epoch = 0;        // The first. `epochs` and `start_step` count from it.
  bool drop_remainder = false;    // Leave out an epoch's last step unless it is full on every host.
  int width = 0;                  // If set, `size` is only the height.
  Policy policy = Policy::kNone;  // After the crop, when training.
  double erase = 0;               // The chance of random erasing, when training.
  Order order = Order::kStatic;
  double share = 1;                    // Use only this much of the split: its first records.
  std::vector<std::int64_t> ids = {};  // Or, if there are any, only these.
  Sample sample = Sample::kNone;
  std::vector<double> weights = {};  // In place of `sample`: one for each record of the split.
  bool pad = false;                  // Fill an epoch's last batch up to `batch_size`.
};

}  // namespace shardline::loader
