#pragma once

#include <variant>

#include "shardline/source/folders/reader.h"
#include "shardline/source/labels/label_source.h"
#include "shardline/source/options.h"
#include "shardline/source/ranges.h"
#include "shardline/source/records/record_source.h"
#include "shardline/source/source.h"

namespace shardline::source {

// What a Part says.
struct Share {
  Options options;
  std::variant<FolderSource, LabelSource, RecordSource> source;
  NameRange range;  // Of paths in folders, and of keys in label files.
};

Part WritePart(const Share& share);
Share ReadPart(const Part& part);

}  // namespace shardline::source
