#include <array>
#include <random>
#include <variant>

#include "shardline/source/folders/reader.h"
#include "shardline/source/labels/label_source.h"
#include "shardline/source/records/record_source.h"

namespace shardline::source {

struct Share {
  Options options;
  std::variant<FolderSource, LabelSource, RecordSource> source;
  NameRange range;
};

inline Part WritePart(const Share& share) {
  constexpr std::array kKinds = {"folders", "label files", "TFRecords"};
  std::random_device entropy;
  return EncodePart(
      {kKinds.at(share.source.index()),
       share.options,
       {std::visit([](const auto& source) { return ToJson(source); }, share.source), share.range},
       std::uniform_int_distribution<std::uint64_t>()(entropy)});
}

inline Share ReadPart(const Part& part) {
  const auto [kind, options, slice, job] = DecodePart(part);
  if (kind == "label files") return {options, LabelSourceFromJson(slice.source), slice.range};
  if (kind == "TFRecords") return {options, RecordSourceFromJson(slice.source), slice.range};
  return {options, FolderSourceFromJson(slice.source), slice.range};
}

}  // namespace shardline::source
