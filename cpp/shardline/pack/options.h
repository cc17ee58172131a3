#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "shardline/base/json/json_fwd.h"
#include "shardline/dataset/format/split.h"
#include "shardline/image/image.h"
#include "shardline/image/rendering.h"
#include "shardline/source/options.h"

namespace shardline::pack {

using Shares = dataset::PerSplit<double>;
inline constexpr Shares kDefaultShares = {{0.8, 0.1, 0.1}};

enum class Progressive : std::uint8_t { kKeep, kBaseline };

enum class SplitBy : std::uint8_t { kContent, kPath };

struct Options {
  source::Options source;
  std::string dataset;  // Canonical.
  std::string classes;  // A file that fixes the class order, or empty.

  // These decide the shards' bytes.
  std::optional<Shares> split;  // When given, it also divides what the source calls train.
  bool stratify = false;
  std::optional<int> resize;  // 0 keeps the size, as does no choice when the source is small.
  image::Format format = image::Format::kJpeg;
  int quality = 90;
  std::uint32_t shards = 0;  // Per split; 0 aims at 128 MB each.
  std::uint64_t seed = 0;

  // These do not, and may differ when a run is resumed.
  std::string reuse;  // An earlier dataset, or empty.
  double max_rejected = 0.05;
  int threads = 0;  // 0 for every usable core.
  bool overwrite = false;
  bool dry_run = false;
  std::string classes_like = {};  // A manifest or a model's card, whose classes keep their numbers.
  bool allow_untrained = false;   // Classes may lack training images.

  // This decides the bytes too. No choice is to keep, but leaves `run` free to choose.
  std::optional<Progressive> progressive;
  image::Rendering rendering = {};  // And so do these.
  bool keep_metadata = false;
  bool for_scoring = false;  // What the source gives no split goes to test, and train may be empty.
  // No choice is that of an earlier dataset, or else content.
  std::optional<SplitBy> split_by = {};
  bool replaces_stale = false;  // As `overwrite`, but a dataset that is up to date stays.
};

// Every field but the source's and the dataset's paths, which commands take by position.
void Declare(options::OptionList& list, Options& options);

// Whether an option says what the groups are.
bool AsksForGroups(const Options& options);

// Throws kUsage for options that contradict each other.
void Check(const Options& options);

// One flat object whose keys are the flags' names with _ for -. A value is typed, or text as on the
// command line. Absent and null keys keep their defaults; anything wrong is kUsage.
Options OptionsFromJson(const Json& json);
Json OptionsToJson(Options options);

// The options that decide the shards' bytes. The first leaves out those that have the value in
// force before they existed.
Json ContentOptions(Options options);
Json EveryContentOption(Options options);

// From a manifest's options, of which it reads --range, --bands and --background.
image::Rendering RenderingFromJson(const Json& options);

}  // namespace shardline::pack
