#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <tuple>

#include "shardline/base/json/json.h"
#include "shardline/source/listing/ranges.h"
#include "shardline/source/listing/wire.h"
#include "shardline/source/options.h"

namespace shardline::source {

// What a driver says about one part.
struct Slice {
  Json source = {};          // Whatever else its kind needs to know, through ToWire.
  NameRange range = {};      // Of paths in a folder.
  std::string payload = {};  // What could not be fetched again in part, such as rows.
  std::optional<storage::ObjectInfo> file = {};  // The shard or archive that it reads through.
  std::optional<dataset::Split> split = {};      // Of that shard.

  auto Fields() { return std::tie(source, range, file, split); }
};

// A Part, decoded.
struct PartContents {
  std::string kind;
  Options options = {};
  Slice slice = {};
  std::string prefix = {};     // Of its entries' names, if they are a later source's.
  bool rest_to_train = false;  // Its entries that name no split go to train.
  std::uint64_t listing = 0;   // The same in all the parts of one Source, and in no others.

  auto Fields() { return std::tie(kind, options, slice, prefix, rest_to_train, listing); }
};

}  // namespace shardline::source
