#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "shardline/base/json/json.h"
#include "shardline/source/listing/ranges.h"
#include "shardline/source/options.h"
#include "shardline/source/source.h"

namespace shardline::source {

// What a driver says about one part.
struct Slice {
  Json source = {};          // Whatever its kind needs to know.
  NameRange range = {};      // Of paths in folders, and of keys in label files.
  std::string payload = {};  // What could not be fetched again in part, such as rows.
};

// A Part, decoded.
struct PartContents {
  std::string kind;
  Options options = {};
  Slice slice = {};
  std::string prefix = {};     // Of its entries' names, if they are a later source's.
  bool rest_to_train = false;  // Its entries that name no split go to train.
  std::uint64_t job = 0;       // The same in all the parts of one Source, and in no others.
};

Part EncodePart(const PartContents& contents);
PartContents DecodePart(const Part& part);

// For what drivers put in `Slice::source`.
std::string BytesFromJson(const Json& json);
Json SplitToJson(std::optional<dataset::Split> split);
std::optional<dataset::Split> SplitFromJson(const Json& json);
Json ObjectToJson(const storage::ObjectInfo& object);
storage::ObjectInfo ObjectFromJson(const Json& json);

}  // namespace shardline::source
