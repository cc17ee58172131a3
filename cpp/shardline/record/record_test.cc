#include <rapidcheck.h>

#include "shardline/record/example.h"
#include "shardline/record/framing.h"
#include "shardline/testing/helpers.h"

namespace shardline::record {
namespace {

using namespace std::string_view_literals;

TEST(Framing, AnyPayloadComesBack) {
  EXPECT_TRUE(rc::check([](const std::string& payload, const std::string& following) {
    const std::string bytes = Frame(payload) + following;
    RC_ASSERT(FrameSize(bytes) == payload.size() + kFramingBytes);
    RC_ASSERT(std::string(Payload(bytes)) == payload);
  }));
}

TEST(Framing, EveryFlippedBitAndEveryCutIsFound) {
  const std::string frame = Frame("some payload");
  for (std::size_t bit = 0; bit < frame.size() * 8; ++bit) {
    std::string damaged = frame;
    damaged[bit / 8] ^= static_cast<char>(1 << (bit % 8));
    EXPECT_THAT([&] { Payload(damaged); }, Fails(ErrorKind::kData, "checksum"));
    EXPECT_THAT([&] { Payload(frame.substr(0, bit / 8)); }, Fails(ErrorKind::kData, "cut short"));
  }
}

TEST(Example, FeaturesComeBack) {
  EXPECT_TRUE(rc::check([](const std::vector<std::int64_t>& ints, const std::string& text) {
    ExampleWriter writer;
    writer.AddInts("ints", ints);
    writer.AddBytes("text", text);
    const std::string example = std::move(writer).Finish();
    std::vector<Feature> features;
    ForEachFeature(example, [&](const Feature& feature) { features.push_back(feature); });
    RC_ASSERT(features.size() == 2U);
    RC_ASSERT(features[0].ints == ints);
    RC_ASSERT(std::string(features[1].key) == "text");
    RC_ASSERT(std::string(features[1].bytes.at(0)) == text);
  }));
}

TEST(Example, UnpackedNumbersAreRead) {
  std::vector<std::int64_t> ints;
  ForEachFeature("\x0a\x0d\x0a\x0b\x0a\x01k\x12\x06\x1a\x04\x08\x05\x08\x07"sv,
                 [&](const Feature& feature) { ints = feature.ints; });
  EXPECT_THAT(ints, testing::ElementsAre(5, 7));
}

TEST(Example, AFloatThatIsCutShortIsRefused) {
  const auto read_floats = [](const Feature& feature) {
    EXPECT_THAT(feature.floats, testing::ElementsAre(1));
  };
  ForEachFeature("\x0a\x0f\x0a\x0d\x0a\x01k\x12\x08\x12\x06\x0a\x04\0\0\x80\x3f"sv, read_floats);
  EXPECT_THAT(
      [] {
        ForEachFeature("\x0a\x0e\x0a\x0c\x0a\x01k\x12\x07\x12\x05\x0a\x03\0\0\x80"sv,
                       [](const Feature&) {});
      },
      Fails(ErrorKind::kData, "not a tf.train.Example"));
}

TEST(Example, ALengthPastTheEndIsRefused) {
  EXPECT_THAT([] { ForEachFeature("\x0a\x7f\x0a", [](const Feature&) {}); },
              Fails(ErrorKind::kData, "not a tf.train.Example"));
}

}  // namespace
}  // namespace shardline::record
