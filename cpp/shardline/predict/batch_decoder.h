#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "shardline/base/threads/memory_budget.h"
#include "shardline/image/image.h"
#include "shardline/image/rendering.h"
#include "shardline/loader/options.h"
#include "shardline/storage/storage.h"

namespace shardline::predict {

// How a model sees an image.
struct View {
  image::Size size;
  loader::EvalCrop crop = loader::EvalCrop::kCenter;
  image::Rendering rendering = {};
};

// From the text of a model's card: shardline.json, or the key "shardline" of an ONNX file.
View ViewOf(std::string_view card);

// From files to a model's pixels, on several threads. Thread-safe.
class BatchDecoder {
 public:
  BatchDecoder(storage::Storage& storage, View view, int threads = 0);

  image::Size size() const { return view_.size; }

  // Both fill `rgb` with a picture for each, and return for each "" or why it has none: a
  // stable word, a colon and a sentence.
  std::vector<std::string> DecodeFiles(const std::vector<std::string>& paths,
                                       std::span<std::uint8_t> rgb);
  // Of images as a dataset stores them, which have been rendered already.
  std::vector<std::string> DecodeRecords(std::vector<std::string> images,
                                         std::span<std::uint8_t> rgb);

 private:
  std::vector<std::string> DecodeEach(std::size_t count, int threads,
                                      const std::function<std::string(std::size_t)>& read,
                                      const image::Rendering& rendering,
                                      std::span<std::uint8_t> rgb);
  void Decode(std::string file, const image::Rendering& rendering, std::span<std::uint8_t> rgb);

  storage::Storage& storage_;
  const View view_;
  const int threads_;
  MemoryBudget budget_{std::uint64_t{1} << 30};
};

}  // namespace shardline::predict
