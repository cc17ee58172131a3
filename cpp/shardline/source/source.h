#pragma once

// The first step of packing: what is there, under which labels. No image is read, but for
// the first bytes of a few files whose names do not say what they are.
// A listing comes in parts, which are serialised values, so any machine can list any part.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "shardline/base/json/json_fwd.h"
#include "shardline/base/progress.h"
#include "shardline/dataset/format/manifest.h"
#include "shardline/source/entry.h"
#include "shardline/source/options.h"
#include "shardline/storage/storage.h"

namespace shardline::source {

// A piece of a listing, of a few megabytes at most. Only this folder looks inside.
using Part = std::string;

// How much there is to list, for telling the time left. 0 where that is not known.
struct Extent {
  std::uint64_t most_entries = 0;
  std::uint64_t bytes = 0;  // Of files that hold little but the images, and are read through.
};

// What is known of a source before it is listed.
struct Overview {
  std::string description = {};         // How it was understood, in a line.
  std::vector<std::string> notes = {};  // Hints and warnings for the user.
  bool multi_label = false;             // Declared as such, even if no image has two labels.
  bool parts_hold_rows = false;         // Listing one may take 50 MB, for a label file's rows.
  std::string pattern = {};             // Where the main source's paths have the class, if they do.
  bool cut_short = false;               // By `Settings::trial_rows`.
  Extent extent = {};
  // The columns, such as patient_id, that are not read and have one value in several images' rows.
  dataset::Tally repeated_subjects = {};

  std::string Announcement() const;  // "Reading class folders, as {class}/**"
};

Json OverviewToJson(const Overview& overview);
Overview OverviewFromJson(const Json& json);

// What a source has to know about the rest of the command.
struct Settings {
  std::string dataset = {};  // Files under it are never listed.
  std::string classes = {};  // The --classes file, which is checked with the other text files.
  int ways = 1;              // About how many parts to make, at least. No entry depends on it.
  // If set, only so many rows of each label file are read, and an error's suggestions are untried.
  std::optional<std::uint64_t> trial_rows = {};
  Progress* progress = nullptr;  // Hears of the long reads and trials that precede a listing.
  // The dataset was begun by 0.2.0 or earlier, and goes on only if its source is listed as then.
  bool former_rules = false;
};

// The places that the options name, of whatever kinds, divided into parts. Its memory does not
// grow with the number of images, unless they lie in archives, whose names it holds. `storage` and
// `settings.progress` must outlive it.
class Source {
 public:
  // Reads label files through, so that a malformed row stops the job before any work starts.
  Source(storage::Storage& storage, const Options& options, const Settings& settings);
  ~Source();

  const Overview& overview() const;

  // Nothing at the end. Together the parts list every input exactly once. Thread-safe.
  std::optional<Part> NextPart();

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

// Calls `emit` on this thread for each entry of the part, in bounded memory.
void List(storage::Storage& storage, const Part& part, const std::function<void(Entry&&)>& emit);

}  // namespace shardline::source
