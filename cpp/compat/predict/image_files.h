#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "shardline/predict/batch_decoder.h"
#include "shardline/predict/input_listing.h"

namespace shardline::predict {

struct ImageFile {
  std::string path;
  std::string encoded;
  std::string error;
};

class ImageFiles {
 public:
  ImageFiles(storage::Storage& storage, const std::vector<std::string>& paths,
             image::PrepareOptions options)
      : storage_(storage), listing_(storage, paths, std::nullopt), options_(std::move(options)) {}

  std::optional<ImageFile> Next() {
    const std::optional<std::string> path = listing_.Next();
    if (!path) return std::nullopt;
    ImageFile file{*path, "", ""};
    file.error = WithImageFile(storage_, *path, [&](std::string bytes) {
      file.encoded = image::Prepare(std::move(bytes), options_, budget_).encoded;
    });
    return file;
  }

 private:
  storage::Storage& storage_;
  InputListing listing_;
  const image::PrepareOptions options_;
  MemoryBudget budget_{1 << 30};
};

}  // namespace shardline::predict
