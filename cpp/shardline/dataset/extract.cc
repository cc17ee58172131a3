#include "shardline/dataset/extract.h"

#include <algorithm>
#include <deque>
#include <unordered_map>

#include "shardline/base/hash.h"
#include "shardline/base/json/json.h"
#include "shardline/base/text/text.h"
#include "shardline/base/threads/thread_pool.h"
#include "shardline/dataset/scan.h"
#include "shardline/image/prepare/metadata.h"
#include "shardline/storage/objects.h"
#include "shardline/storage/paths/path.h"

namespace shardline::dataset {
namespace {

// One path component that is neither hidden nor too long.
std::string SafeName(std::string_view name) {
  constexpr std::size_t kLongestName = 200;
  std::size_t length = std::min(name.size(), kLongestName);
  while (length > 0 && length < name.size() && (name[length] & 0xc0) == 0x80) --length;
  std::string safe(name.substr(0, length));
  std::ranges::replace_if(
      safe, [](unsigned char c) { return c == '/' || c == '\\' || c < ' '; }, '_');
  if (safe.empty() || safe.starts_with('.')) safe.insert(0, "_");
  return safe;
}

// Hands out each name once, whatever the file system thinks of case.
class DistinctNames {
 public:
  std::string Take(const std::string& stem, std::string_view extension) {
    std::string name = stem + std::string(extension);
    std::uint64_t& uses = uses_[Hash(AsciiLower(name))];
    return ++uses == 1 ? name : Take(fmt::format("{}-{}", stem, uses), extension);
  }

 private:
  std::unordered_map<std::uint64_t, std::uint64_t> uses_;
};

// The source's own stem and extension, unless the image was stored in another format.
std::pair<std::string, std::string> StemAndExtension(const ImageRecord& record) {
  const std::string_view name = storage::NameOf(record.filename);
  const std::size_t dot = std::min(name.rfind('.'), name.size());
  const std::string lower = AsciiLower(name.substr(dot));
  const bool png = record.format == image::Format::kPng;
  const bool fits = png ? lower == ".png" : lower == ".jpg" || lower == ".jpeg";
  const std::string_view usual = png ? ".png" : ".jpg";
  return {SafeName(name.substr(0, dot)), std::string(fits ? name.substr(dot) : usual)};
}

void RequireEmpty(storage::Storage& storage, const std::string& folder) {
  const auto listing = storage.List({.prefix = storage::AsFolder(folder), .recursive = false});
  while (const auto page = listing->Next()) {
    if (page->objects.empty() && page->folders.empty() && page->oddities.empty()) continue;
    throw Error(ErrorKind::kData, "{} is not empty. Extract into a new folder", Printable(folder));
  }
}

}  // namespace

std::uint64_t Extract(storage::Storage& storage, const Dataset& dataset, const std::string& folder,
                      Progress& progress) {
  constexpr std::size_t kWritesInFlight = 32;
  const std::string root = storage::Canonical(folder);
  RequireEmpty(storage, root);

  DistinctNames names;
  std::vector<std::string> class_folders;
  class_folders.reserve(dataset.manifest.classes.size());
  for (const std::string& name : dataset.manifest.classes) {
    class_folders.push_back(names.Take(SafeName(name), ""));
  }

  // Earlier releases stored metadata without being asked to.
  const bool strips = !ParseJson(dataset.manifest.options, "the options").contains("keep_metadata");

  std::uint64_t files = 0;
  ThreadPool writers(kWritesInFlight);
  std::deque<std::future<storage::ObjectInfo>> writes;
  const auto settle = [&](std::size_t leave) {
    for (; writes.size() > leave; writes.pop_front(), ++files) writes.front().get();
  };
  const auto write = [&](const ImageRecord& record, Split split, std::string_view class_folder) {
    const auto [stem, extension] = StemAndExtension(record);
    const std::string name =
        names.Take(fmt::format("{}/{}/{}", SplitName(split), class_folder, stem), extension);
    writes.push_back(writers.Submit([&storage, strips, path = storage::Join(root, name),
                                     bytes = std::string(record.encoded)]() mutable {
      return storage::WriteObject(storage, path,
                                  strips ? image::StripMetadata(bytes) : std::string_view(bytes));
    }));
    settle(kWritesInFlight);
  };

  progress.Begin("Extracting", dataset.manifest.Packed());
  const std::string unlabelled = names.Take("_unlabelled", "");
  for (const SplitInfo& split : dataset.manifest.splits.values) {
    for (const ShardInfo& shard : split.shards) {
      ScanShard(storage, dataset, shard, [&](const ImageRecord& record, std::uint64_t /*offset*/) {
        for (const std::int64_t label : record.labels) {
          write(record, shard.id.split, class_folders[label]);
        }
        if (record.labels.empty()) write(record, shard.id.split, unlabelled);
        progress.Advance(1);
      });
    }
  }
  settle(0);
  return files;
}

}  // namespace shardline::dataset
