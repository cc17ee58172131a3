#include <array>

#include "shardline/source/driver.h"

namespace shardline::source {

// NOLINTNEXTLINE(readability-redundant-declaration): it is only in a unity build.
extern const Kind kRecords, kWebDataset, kLabelFiles;

std::span<const Kind* const> Kinds() {
  // Label files precede folders, which leave out the folders that hold a label file's images.
  static constexpr std::array kKinds = {&kRecords, &kWebDataset, &kLabelFiles, &kFolders};
  return kKinds;
}

}  // namespace shardline::source
