#include "shardline/options/small_file.h"

#include "shardline/base/error.h"
#include "shardline/base/text/text.h"
#include "shardline/storage/objects.h"

namespace shardline::options {

std::optional<std::string> ReadSmallFile(storage::Storage& storage, const std::string& path,
                                         std::uint64_t limit) {
  if (const auto file = storage.Stat(path); file && file->size > limit) {
    throw Error(ErrorKind::kUsage, "{} has {}, and the limit is {}. Is it the right file?",
                Printable(path), FormatBytes(file->size), FormatBytes(limit));
  }
  return storage::ReadIfPresent(storage, path);
}

}  // namespace shardline::options
