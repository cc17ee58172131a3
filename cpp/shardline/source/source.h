#pragma once

// The first step of packing: what is there, under which labels. No image is read, but for
// the first bytes of a few files whose names do not say what they are.
// Layouts and parts are small serialisable values, so any machine can list any part.

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "shardline/source/entry.h"
#include "shardline/source/options.h"
#include "shardline/storage/storage.h"

namespace shardline::source {

// A share of a listing, serialised. Only this folder looks inside.
using Part = std::string;

struct Layout {
  std::string description;         // How the source was understood, in a line.
  std::vector<std::string> notes;  // Hints and warnings for the user.
  bool multi_label = false;        // Declared as such, even if no image has two labels.
  std::vector<Part> parts;         // Together they list every input exactly once.
  bool parts_hold_rows = false;    // Listing one may take 130 MB, for a label file's rows.
};

// Works out what kind of source this is, and divides it into about `ways` parts or more, holding
// nothing per image. Files under `dataset` are never listed. The entries do not depend on `ways`.
Layout Survey(storage::Storage& storage, const Options& options, const std::string& dataset,
              int ways);

// Calls `emit` on this thread for each entry of the part, in bounded memory.
void List(storage::Storage& storage, const Part& part, const std::function<void(Entry&&)>& emit);

// The class names in a --classes file, composed, in the order given.
std::vector<std::string> ReadClassList(storage::Storage& storage, const std::string& path);

}  // namespace shardline::source
