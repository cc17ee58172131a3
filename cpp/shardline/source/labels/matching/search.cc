#include "shardline/source/labels/matching/search.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "shardline/base/error.h"
#include "shardline/base/text/text.h"
#include "shardline/source/labels/matching/locate.h"
#include "shardline/source/labels/matching/row_codec.h"
#include "shardline/source/listing/lister.h"
#include "shardline/source/selection/names.h"

namespace shardline::source {
namespace {

// The first byte of a sorted value. Under one key, files come before rows.
constexpr char kAtItsPath = 'p';
constexpr char kDeeper = 'd';
constexpr char kRowMark = 'r';

// The files of one key. A few are enough to choose, or to show that there is no choosing.
struct Namesakes {
  std::vector<std::string> at_its_path;
  std::vector<std::string> deeper;

  void Add(const std::string& value) {
    constexpr std::size_t kMostKept = 32;
    std::vector<std::string>& paths = value[0] == kAtItsPath ? at_its_path : deeper;
    const std::string path = value.substr(1);
    if (paths.size() < kMostKept && std::ranges::count(paths, path) == 0) paths.push_back(path);
  }

  std::vector<std::string> Fitting(const std::string& written) const {
    for (std::vector<std::string> paths : {at_its_path, deeper}) {
      std::erase_if(paths, [&](const std::string& path) {
        return HasImageExtension(written) && ExtensionOf(path) != ExtensionOf(written);
      });
      if (!paths.empty()) return paths;
    }
    return {};
  }
};

}  // namespace

ImageSearch::ImageSearch(storage::Storage& storage, const LabelFile& file, Progress* progress)
    : file_(file) {
  if (progress != nullptr) progress->Begin("Finding images by name", 0);
  for (const std::string& root : file.searched) {
    Lister lister(storage, {.prefix = root});
    while (const std::optional<Found> found = lister.Next()) {
      if (progress != nullptr) progress->Advance(1);
      const std::string& path = found->object.path;
      const std::string_view name = std::string_view(path).substr(root.size());
      if (found->oddity || !IsVisibleImage(name)) continue;
      sorter_.Add(KeyOf(name), kAtItsPath + path);
      if (storage::NameOf(name) != name) sorter_.Add(KeyOf(storage::NameOf(name)), kDeeper + path);
    }
  }
}

void ImageSearch::Add(const Row& row) {
  std::string encoded;
  EncodeRow(0, row, encoded);
  sorter_.Add(KeyOf(ResolvePath("", row.path).path), kRowMark + encoded);
}

std::uint64_t ImageSearch::Finish(const std::function<void(const Row&)>& visit) {
  std::uint64_t found = 0;
  std::string key;
  Namesakes files;
  while (const BlockCursor* pair = sorter_.Next()) {
    if (pair->key() != key) files = {};
    key = pair->key();
    if (pair->value()[0] != kRowMark) {
      files.Add(pair->value());
      continue;
    }
    std::size_t unused = 0;
    Row row = DecodeRow(std::string_view(pair->value()).substr(1), unused);
    const std::vector<std::string> paths =
        row.stored ? std::vector<std::string>() : files.Fitting(row.path);
    if (paths.size() > 1) {
      throw Error(ErrorKind::kData,
                  "{}, line {}: '{}' could be {} or {}; give --root the folder that is meant, or "
                  "write more of the path",
                  Printable(file_.object.path), row.line, Printable(row.path), Printable(paths[0]),
                  Printable(paths[1]));
    }
    if (!paths.empty()) row.path = paths[0].substr(file_.root.size());
    found += paths.size();
    visit(row);
  }
  return found;
}

}  // namespace shardline::source
