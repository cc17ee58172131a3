#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <string>
#include <string_view>

#include "shardline/base/error.h"
#include "shardline/source/source.h"
#include "shardline/storage/objects.h"
#include "shardline/testing/memory_storage.h"

namespace shardline::source {
namespace {

// Any file gives an Error, or else entries whose bytes are where they say.
void ListArchive(std::string_view bytes) {
  const auto bucket = storage::OpenMemory();
  const Options options = {.source = bytes.starts_with("PK") ? "gs://b/a.zip" : "gs://b/a.tar"};
  storage::WriteObject(*bucket, options.source, bytes);
  const auto check = [&](Entry&& entry) {
    if (entry.kind != EntryKind::kImage || entry.version.empty()) return;
    if (entry.path != options.source) return;  // A label file may point elsewhere.
    const std::string_view image =
        entry.offset ? bytes.substr(*entry.offset, entry.size) : entry.content;
    if (VersionOfContent(image) != entry.version) std::abort();
  };
  try {
    Source source(*bucket, options, {.ways = 2});
    while (const std::optional<Part> part = source.NextPart()) List(*bucket, *part, check);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kIo) throw;
  }
}

}  // namespace
}  // namespace shardline::source

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  shardline::source::ListArchive({reinterpret_cast<const char*>(data), size});
  return 0;
}
