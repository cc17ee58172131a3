#pragma once

// tf.train.Example on the wire. libprotobuf would clash with TensorFlow's copy in one process.

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace shardline::record {

// Writes features in the order given, so equal input gives equal bytes.
class ExampleWriter {
 public:
  void AddBytes(std::string_view key, std::span<const std::string_view> values);
  void AddInts(std::string_view key, std::span<const std::int64_t> values);
  void AddBytes(std::string_view key, std::string_view value) { AddBytes(key, {&value, 1}); }
  void AddInt(std::string_view key, std::int64_t value) { AddInts(key, {&value, 1}); }

  std::string Finish() &&;

 private:
  void BeginFeature(std::string_view key, std::uint32_t kind, std::size_t list_bytes);

  std::string features_;
};

enum class FeatureType : std::uint8_t { kNone, kBytes, kFloat, kInt64 };

// Views into the parsed bytes.
struct Feature {
  std::string_view key;
  std::vector<std::string_view> bytes;
  std::vector<std::int64_t> ints;
  std::vector<float> floats;
  FeatureType type = FeatureType::kNone;
};

// Throws kData for malformed bytes.
void ForEachFeature(std::string_view example, const std::function<void(const Feature&)>& visit);

}  // namespace shardline::record
