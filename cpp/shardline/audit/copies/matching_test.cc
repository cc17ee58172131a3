#include "shardline/audit/copies/matching.h"

#include <gmock/gmock.h>

#include <algorithm>

#include "shardline/base/random.h"

namespace shardline::audit {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::SizeIs;

Glimpse NoiseGlimpse(std::uint64_t seed) {
  Random random{seed};
  Glimpse glimpse;
  for (std::uint8_t& sample : glimpse) sample = random.Below(200);
  return glimpse;
}

Likeness LikenessOf(const Glimpse& glimpse, std::uint64_t bytes_hash) {
  return {SignatureOf(glimpse), bytes_hash, IsBlank(glimpse)};
}

TEST(FindCopies, FindsMirroredAndSlightlyChangedPictures) {
  std::vector<Likeness> pictures;
  pictures.reserve(203);
  for (std::uint64_t i = 0; i < 200; ++i) pictures.push_back(LikenessOf(NoiseGlimpse(i), i));
  const Glimpse original = NoiseGlimpse(7);
  Glimpse mirrored;
  Glimpse grainy = NoiseGlimpse(9);
  Glimpse redder = NoiseGlimpse(11);
  for (std::size_t i = 0; i < original.size(); ++i) {
    mirrored[i] = original[(i / 3 ^ (kGlimpseSide - 1)) * 3 + i % 3];
    grainy[i] += original[i] % 8;
    redder[i] += i % 3 == 0 ? 50 : 0;
  }
  for (const Glimpse& copy : {mirrored, grainy, redder})
    pictures.push_back(LikenessOf(copy, pictures.size()));
  for (const int threads : {1, 3}) {
    EXPECT_THAT(FindCopies(pictures, threads), ElementsAre(Copies{7, 200}, Copies{9, 201}));
  }
}

TEST(FindCopies, BlankPicturesMatchOnlyByTheirBytes) {
  const Glimpse black{};
  const std::vector pictures{LikenessOf(black, 1), LikenessOf(black, 2), LikenessOf(black, 1)};
  EXPECT_THAT(FindCopies(pictures, 1), ElementsAre(Copies{0, 2}));
  EXPECT_THAT(FindCopies({}, 1), IsEmpty());
}

TEST(FindCopies, ThousandsOfOnePictureAreOneGroup) {
  std::vector pictures(5000, LikenessOf(NoiseGlimpse(1), 0));
  for (std::size_t i = 0; i < pictures.size(); ++i) {
    pictures[i].bytes_hash = i / 2;
    pictures[i].signature.signs[i % 4] ^= std::uint64_t{1} << i % 61;
  }
  EXPECT_THAT(FindCopies(pictures, 2), ElementsAre(SizeIs(5000)));
}

}  // namespace
}  // namespace shardline::audit
