#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <set>
#include <string>
#include <string_view>

#include "shardline/base/error.h"
#include "shardline/source/source.h"
#include "shardline/storage/objects.h"
#include "shardline/testing/memory_storage.h"

namespace shardline::source {
namespace {

Options OptionsFromBits(std::uint8_t bits) {
  Options options = {.source = "gs://b/labels.csv"};
  if ((bits & 1) != 0) options.label_separator = "|";
  if ((bits & 2) != 0) options.label_column = (bits & 4) != 0 ? "2,3" : "y";
  if ((bits & 8) != 0) options.path_column = "1";
  if ((bits & 16) != 0) options.group_by = "g";
  if ((bits & 32) != 0) options.split_column = (bits & 64) != 0 ? "none" : "2";
  if ((bits & 128) != 0) options.encoding = "SHIFT_JIS";
  if (bits % 3 == 0) options.keep_columns = "all";
  if (bits % 5 == 0) options.layout = "{class}/**";
  if (bits % 7 == 0) options.uncertain = "reject";
  options.negatives = "reject";
  return options;
}

std::unique_ptr<storage::Storage> BucketOfImages() {
  auto bucket = storage::OpenMemory();
  for (const char* name : {"a.jpg", "b.jpg", "b.png", "c/e\u0301.jpg"}) {
    storage::WriteObject(*bucket, std::string("gs://b/") + name, "");
  }
  return bucket;
}

// Any file gives an Error, or else entries for distinct paths, with labels on every image.
void ListLabelFile(std::string_view text, const Options& options) {
  static const auto bucket = BucketOfImages();
  bucket->Delete(options.source);
  storage::WriteObject(*bucket, options.source, text);
  std::set<std::string> paths;
  const auto check = [&](Entry&& entry) {
    const bool sound = (entry.kind == EntryKind::kImage) != entry.labels.empty();
    if (!sound || !paths.insert(entry.path).second) std::abort();
  };
  try {
    // As a trial, so that a bad file is not read again in other ways.
    Source source(*bucket, options, {.ways = 2, .trial_rows = UINT64_MAX});
    while (const std::optional<Part> part = source.NextPart()) List(*bucket, *part, check);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kData && error.kind() != ErrorKind::kUsage) throw;
  }
}

}  // namespace
}  // namespace shardline::source

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  if (size == 0) return 0;
  shardline::source::ListLabelFile({reinterpret_cast<const char*>(data) + 1, size - 1},
                                   shardline::source::OptionsFromBits(data[0]));
  return 0;
}
