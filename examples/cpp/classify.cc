// Classifies a photo with a model that `shardline export` wrote: classify MODEL.onnx PHOTO

#include <onnxruntime_cxx_api.h>
#include <shardline/base/json/json.h>
#include <shardline/predict/batch_decoder.h>
#include <shardline/storage/open.h>
#include <shardline/storage/paths/path.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <exception>
#include <iostream>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

void Classify(const char* model, const char* photo) {
  const Ort::Env environment;
  Ort::Session session(environment, model, Ort::SessionOptions());
  const Ort::AllocatorWithDefaultOptions allocator;
  const std::string card =
      session.GetModelMetadata().LookupCustomMetadataMapAllocated("shardline", allocator).get();

  const auto storage = shardline::storage::Open();
  const shardline::predict::View view = shardline::predict::ViewOf(card);
  std::vector<std::uint8_t> rgb(3 * shardline::image::Area(view.size));
  shardline::predict::BatchDecoder decoder(*storage, view);
  const std::string error = decoder.DecodeFiles({shardline::storage::Canonical(photo)}, rgb)[0];
  if (!error.empty()) throw std::runtime_error(error);

  const std::array<std::int64_t, 4> shape = {1, view.size.height, view.size.width, 3};
  const Ort::Value pixels =
      Ort::Value::CreateTensor(allocator.GetInfo(), rgb.data(), rgb.size(), shape.data(), 4);
  const std::array inputs = {"pixels"};
  const std::array outputs = {"probabilities", "known"};
  const auto answer = session.Run({}, inputs.data(), &pixels, 1, outputs.data(), outputs.size());

  const std::vector<std::string> classes = shardline::Json::parse(card).at("classes");
  const std::span probabilities(answer[0].GetTensorData<float>(), classes.size());
  const auto best = std::ranges::max_element(probabilities);
  std::cout << classes[best - probabilities.begin()] << ' ' << *best
            << (*answer[1].GetTensorData<bool>() ? " known\n" : " unknown\n");
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: classify MODEL.onnx PHOTO\n";
    return 2;
  }
  try {
    Classify(argv[1], argv[2]);
    return 0;
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
}
